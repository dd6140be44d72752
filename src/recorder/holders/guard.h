/* What keeps the walk going in the child. The job's other threads stopped there at any instruction,
 * so an object may be half changed and a lock may be held for good. */
#pragma once

#include "base/hash.h"

/* The child's exit statuses. */
enum child_status { CHILD_FINISHED = 0, CHILD_STALLED = 10, CHILD_SHORT_OF_MEMORY, CHILD_CRASHED };

/* Takes over the signals of a crash, and starts a timer. The child ends itself at `end_by`, and as
 * soon as it is seen to wait for a lock. */
void guard_start(uint64_t late_at, uint64_t end_by);
bool guard_is_late(void);
_Noreturn void guard_exit(enum child_status status);

/* Runs `work`, and goes on after it even if it crashes. */
void guard_attempt(void (*work)(uint32_t), uint32_t argument);
bool guard_saw_a_crash(void);
/* Copies from an address that is only a guess. A fault here is no crash. */
bool guard_probe(void *to, const void *from, size_t size);

/* Zeroed memory that costs nothing until it is touched. The C library's heap may be locked. */
void *scratch_memory(size_t size);

/* A table from addresses to numbers other than 0, in scratch memory. */
uint32_t address_get(const struct hash_table *table, const void *address);
void address_put(struct hash_table *table, const void *address, uint32_t value);

/* Whether a word could be the address of an object. */
static inline bool is_pointer(const void *word)
{
    return (uintptr_t)word >= 64 * KIB && (uintptr_t)word % sizeof(void *) == 0;
}
