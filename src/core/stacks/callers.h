/* Tells apart the stacks that reach one Python line in different ways: a helper that is called from
 * two places, or a teacher and a student of one class. It depends on which stacks are compared. */
#pragma once

#include "base/hash.h"
#include "core/stacks/naming.h"

enum { MAX_CALLERS = 2 };

/* The frames at which a stack parts from the others of its line, innermost first; then NULL. */
struct callers {
    const struct frame *frames[MAX_CALLERS];
};

/* Starts as zeros, but for the catalog. */
struct caller_finder {
    const struct catalog *catalog;
    VEC(struct caller_path) paths;
    VEC(uint32_t) frames;        /* the ids of every path's */
    struct hash_table positions; /* in `paths`, by stack */
};

/* Add every stack, settle once, and then ask. */
void callers_add(struct caller_finder *finder, uint32_t stack);
void callers_settle(struct caller_finder *finder);
struct callers callers_of(const struct caller_finder *finder, uint32_t stack);
void callers_free(struct caller_finder *finder);

/* ", called from model.py:20, from train.py:31", or nothing. */
void text_callers(struct text *out, struct callers callers);
