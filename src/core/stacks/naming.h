/* A stack's short name: the line that means most, the call on it, the operator, and the user's line
 * if that is another. */
#pragma once

#include "base/text.h"
#include "core/stacks/stack.h"

#define UNKNOWN_SITE "(unknown site)"

enum { NAME_PART = 120 };

/* Where a stack counts. */
struct site_place {
    const struct frame *frame; /* the innermost that means something; NULL if there is none */
    const struct frame *under; /* the user's line, if `frame` is a library's; or NULL */
};

struct site_name {
    struct site_place place;
    const struct frame *line; /* the user's, or the nearest thing; NULL if the stack is unknown */
    /* Each is empty where it does not apply. */
    char line_call[NAME_PART]; /* what `line` calls */
    char call[NAME_PART];      /* what the place's frame calls */
    char node[NAME_PART];      /* in backward */
    char operation[NAME_PART]; /* the outermost one under the innermost Python frame */
    char library[NAME_PART];   /* the binary that called CUDA, unless that is PyTorch or `line` */
    const char *fused; /* the operators of one kernel of Inductor's, if it has several; or NULL */
    bool is_compiled;  /* under the place runs a graph of torch.compile's, and no node says so */
};

struct site_name name_site(const struct catalog *catalog, uint32_t stack);
/* Only the place, and its frame's index. A stack of native libraries alone gets none here. */
struct site_place find_place(const frame_list *frames, size_t *index);

/* The user's line at a place, or its frame if the stack has none. */
static inline const struct frame *place_line(struct site_place place)
{
    return place.under ? place.under : place.frame;
}

/* Whether `call`, as a site_name has it, is this frame's function. */
bool is_named_by(const struct frame *frame, const char *call);
/* Whether two frames, either of which may be NULL, are at one line or address of one file. */
bool is_same_place(const struct frame *a, const struct frame *b);
/* As line_key, of both its frames. */
uint64_t place_key(struct site_place place);
/* Equal for frames of one source line. One line of C can be many calls, in several functions; where
 * lines are unknown, each call stands for one. `frame` may be NULL. */
uint64_t line_key(const struct frame *frame);
/* What holds for all such frames: "demo.c:7 main", or as text_frame if there is no C line. */
void text_line(struct text *out, const struct frame *frame);
/* "train.py:12 step", or "demo.c:7 main (demo+0x11a9)" with as much as is known. */
void text_frame(struct text *out, const struct frame *frame);
/* "modeling_llama.py:183", or with a later `last_line`, "loss.py:43-48". */
void text_python_place(struct text *out, const struct frame *frame, uint64_t last_line);
/* What follows that place. */
void text_python_function(struct text *out, const struct frame *frame);
/* The start of a site's name: as text_frame, or as text_line for many calls, with a short file. */
void text_site_frame(struct text *out, const struct frame *frame, bool has_many_calls);
/* " -> torch.nn.functional.kl_div", and so on inward. */
void text_site_detail(struct text *out, const struct site_name *name);
/* ", under train.py:27", or nothing. */
void text_site_context(struct text *out, struct site_place place);
/* All three. */
void text_name(struct text *out, const struct site_name *name);
void text_site_name(struct text *out, const struct catalog *catalog, uint32_t stack);

/* operators.c: how many of the first `length` characters of `symbol` are an ATen operator's name.
 * An overload that is not known there stays on. */
size_t operator_name_length(const char *symbol, size_t length);
/* Where a native function's name has that of the operator that it runs, or NULL. `length` includes
 * the overload. */
const char *operator_in_symbol(const char *symbol, size_t *length);
