/* Text for people to read: plain UTF-8, and beside each byte its style and how it may be wrapped.
 * Styles come only from the calls below and from their format strings, never from the characters of
 * an argument, so no name in a traced program can pass for a heading or a source line. */
#pragma once

#include "base/bytes.h"

#include <inttypes.h> /* for PRIu64 in formats */

enum style {
    STYLE_PLAIN,
    STYLE_HEADING,
    STYLE_ALARM,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_PLACE,   /* in source code, as in "train.py:12" */
    STYLE_COMMAND, /* to be copied, so a line that has one is never wrapped */
    STYLE_SELECTED,
};

/* A byte's attributes are its style and these flags. */
enum {
    TEXT_STYLE_MASK = 7,
    TEXT_NO_BREAK = 8, /* on a space: the words on both sides stay on one line */
    TEXT_STEP = 16,    /* starts "-> name", which with what follows moves to the next line whole */
    TEXT_COLUMN = 32,  /* a wrapped line goes on under the first word from here */
};

/* Starts as zeros. Whatever is appended straight to `plain` has no attributes. */
struct text {
    struct buffer plain;
    struct buffer attributes; /* may be shorter than `plain` */
};

/* Appends as printf does, but spells a string's control characters, except newlines, as \xNN.
 * The format has three additions:
 *   {%s}  What is in braces stays on one line, as a figure must with its unit. {{ is a brace.
 *   \t    A table's last column starts here. It prints nothing.
 *   %p    Takes a `const struct text *`, and keeps its attributes. */
#define text_add(text, ...) text_styled(text, STYLE_PLAIN, __VA_ARGS__)
PRINTF(3) void text_styled(struct text *text, enum style style, const char *format, ...);
void text_add_list(struct text *text, enum style style, const char *format, va_list arguments);
void text_capitals(struct text *text, enum style style, const char *string);
/* "-> name": one step inward in a site's name. */
void text_step(struct text *text, const char *name);
/* Appends bytes `from` up to `to` of `other`, with their attributes. */
void text_slice(struct text *text, const struct text *other, size_t from, size_t to);

/* The plain characters, valid until the next write. */
const char *text_string(const struct text *text);
/* Frees the attributes, and hands over the characters. */
struct buffer text_take_plain(struct text *text);
/* Leaves it empty, and ready for use. */
void text_free(struct text *text);

static inline unsigned text_attributes(const struct text *text, size_t at)
{
    return at < text->attributes.count ? text->attributes.items[at] : 0;
}

typedef VEC(struct text) text_list;

/* Appends an empty text, and returns it. */
struct text *text_list_add(text_list *list);
void text_list_free(text_list *list);
