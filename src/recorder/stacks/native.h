/* Native stacks, by libunwind. Loading that takes the loader's lock, which no hook may wait for,
 * and a process that never uses CUDA should not pay for it.
 *
 * Unwinding is slow, so it also yields a proof: the words of the thread's stack by which the same
 * stack can be recognized later. Their offsets are from the anchor, a frame address in the hook. */
#pragma once

#include "base/memory.h"

enum { NATIVE_FRAMES = 256, OWN_FRAMES = 32, PROOF_WORDS = 2 * (NATIVE_FRAMES + OWN_FRAMES) };

/* A word of the thread's stack, at `offset` bytes above the anchor. Its low half is enough to tell
 * addresses apart, and checking a proof costs mostly the cache lines that it fills. */
struct stack_word {
    uint32_t offset, value;
};

/* While every word of a proof is as it was, the stack above the anchor is the same: each return
 * address fixes the size of its frame, and the frame pointer fixes it where that varies. On another
 * thread the frame pointers must have moved as far as the anchor has. */
struct stack_proof {
    const struct stack_word *words;
    const bool *is_frame_pointer;
    size_t count;
    uint32_t anchor; /* its low half */
};

struct native_stack {
    size_t count, proof_count; /* no proof: the stack cannot be recognized again */
    bool truncated;
    uintptr_t addresses[NATIVE_FRAMES]; /* return addresses, innermost first, without ours */
    struct stack_word proof[PROOF_WORDS];
    bool is_frame_pointer[PROOF_WORDS];
};

/* For a thread that is about to take the loader's lock anyway. Loads it if the driver is loaded. */
void unwinder_load_early(void);
/* For a hook. If there was no such moment, and this thread does not hold the lock already, has a
 * new thread load it, and waits a second at most. */
void unwinder_load(void);
/* Once recording has begun: notes in the trace if it is not loaded. */
void unwinder_note_absence(void);

/* Unwinds the calling thread; the proof covers the frames above `anchor`, a frame address of the
 * caller's. Callers serialize, and hold off fork. False if the unwinder cannot be used. */
bool native_unwind(struct native_stack *stack, const void *anchor, size_t frame_limit);

UNSANITIZED static inline uint32_t native_word(const void *anchor, uint32_t offset)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): with no anchor there is no proof */
    return (uint32_t) * (const uintptr_t *)((const char *)anchor + offset);
}

/* The calling thread's word, as it would read at the proof's own anchor. */
static inline uint32_t native_proof_read(struct stack_proof proof, size_t index, const void *anchor)
{
    uint32_t moved = (uint32_t)(uintptr_t)anchor - proof.anchor;
    return native_word(anchor, proof.words[index].offset) - moved * proof.is_frame_pointer[index];
}

/* The index of the first word from `first` on that differs, or the count. Innermost first, so that
 * each word is read only once the frames below vouch for it. */
static inline size_t native_proof_check(struct stack_proof proof, size_t first, const void *anchor)
{
    /* The thread that made the proof has nothing to move, which saves a third of the work. */
    if (__builtin_expect(proof.anchor == (uint32_t)(uintptr_t)anchor, 1)) {
#pragma GCC unroll 8
        for (; first < proof.count; first++)
            if (native_word(anchor, proof.words[first].offset) != proof.words[first].value)
                break;
        return first;
    }
#pragma GCC unroll 8
    for (; first < proof.count; first++)
        if (native_proof_read(proof, first, anchor) != proof.words[first].value)
            break;
    return first;
}
