/* The Python stacks of other threads. Taking the GIL from a hook could deadlock, so they run on
 * while their frames are copied, and a copy counts only if its frames then stand where they did. */
#pragma once

#include "recorder/python/stack.h"

/* Where a frame stood: the word that says which instruction it is at. */
struct python_place {
    const void *address;
    uint32_t value;
};

struct python_copy {
    struct python_stack stack; /* of copies, which python_describe can read */
    /* In the thread's native stack, just above any native call under way; or NULL. */
    const void *native_top;
    VEC(void *) objects;
};

bool python_is_found(void);
bool python_knows_this_thread(void);

/* Gives the states of the other threads, newest first. Returns more than `capacity` if they do not
 * fit. */
size_t python_other_threads(const void **threads, size_t capacity);

/* False if the frames changed too much to be read. Free the copy either way. Callers serialize.
 * Code is read once between two calls of python_forget_code, so only the first copy after one is
 * sure to have no name from an object that has since been replaced. */
bool python_copy_thread(struct python_copy *copy, const void *thread);
void python_forget_code(void);
void python_copy_free(struct python_copy *copy);

/* For a frame of a copy. */
struct python_place python_place_of(const struct python_frame *frame);
bool python_is_still_at(struct python_place place);
