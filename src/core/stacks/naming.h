/* A stack's short name: the user's own line, the library call on it, and the operator. */
#pragma once

#include "base/text.h"
#include "core/stacks/stack.h"

#define UNKNOWN_SITE "(unknown site)"

enum { NAME_PART = 120 };

struct site_name {
    const struct frame *line; /* NULL if the stack is unknown */
    /* Each is empty where it does not apply. */
    char call[NAME_PART];
    char node[NAME_PART];      /* in backward */
    char operation[NAME_PART]; /* the outermost one under the innermost Python frame */
    char library[NAME_PART];   /* the binary that called CUDA, unless that is PyTorch or `line` */
    bool is_compiled; /* under `line` runs a graph of torch.compile's, and no node says so */
};

struct site_name name_site(const struct catalog *catalog, uint32_t stack);

/* Equal for frames of one source line. One line of C can be many calls, in several functions; where
 * lines are unknown, each call stands for one. `frame` may be NULL. */
uint64_t line_key(const struct frame *frame);
/* What holds for all such frames: "demo.c:7 main", or as text_frame if there is no C line. */
void text_line(struct text *out, const struct frame *frame);
/* "train.py:12 step", or "demo.c:7 main (demo+0x11a9)" with as much as is known. */
void text_frame(struct text *out, const struct frame *frame);
/* " -> torch.nn.functional.kl_div", and so on inward. */
void text_site_detail(struct text *out, const struct site_name *name);
/* The line and the detail. */
void text_name(struct text *out, const struct site_name *name);
void text_site_name(struct text *out, const struct catalog *catalog, uint32_t stack);

/* operators.c: how many of the first `length` characters of `symbol` are an ATen operator's name.
 * An overload that is not known there stays on. */
size_t operator_name_length(const char *symbol, size_t length);
