/* Native stacks, by libunwind. */
#pragma once

#include "base/memory.h"

enum { NATIVE_FRAMES = 256, OWN_FRAMES = 32 };

/* A word of the thread's stack, at `offset` bytes above the anchor. Its low half is enough to tell
 * addresses apart, and checking a proof costs mostly the cache lines that it fills. */
struct stack_word {
    uint32_t offset, value;
};

/* While every word of `proof` is as it was, the same anchor has the same stack: each return
 * address fixes the size of its frame, and the frame pointer fixes it where that varies. */
struct native_stack {
    size_t count, proof_count; /* no proof: the stack cannot be recognized again */
    bool truncated;
    uintptr_t addresses[NATIVE_FRAMES]; /* return addresses, innermost first, without ours */
    struct stack_word proof[2 * (NATIVE_FRAMES + OWN_FRAMES)];
};

/* Loads libunwind privately. Takes the loader's lock. */
bool native_load(void);
bool native_is_loaded(void);

/* Unwinds the calling thread; the proof covers the frames above `anchor`, a frame address of the
 * caller's. Callers serialize, and hold off fork. False if the unwinder cannot be used. */
bool native_unwind(struct native_stack *stack, const void *anchor, size_t frame_limit);

__attribute__((no_sanitize("address", "thread"))) static inline uint32_t
native_word(const void *anchor, uint32_t offset)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): with no anchor there is no proof */
    return (uint32_t) * (const uintptr_t *)((const char *)anchor + offset);
}

/* The index of the first word from `first` on that differs, or `count`. Innermost first, so that
 * each word is read only once the frames below vouch for it. */
static inline size_t native_proof_check(const struct stack_word *proof, size_t first, size_t count,
                                        const void *anchor)
{
#pragma GCC unroll 8
    for (; first < count; first++)
        if (native_word(anchor, proof[first].offset) != proof[first].value)
            break;
    return first;
}
