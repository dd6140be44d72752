/* Spreads independent pieces of work over the cores that this process may use. */
#pragma once

#include "base/memory.h"

struct work {
    size_t count;
    uint64_t bytes_each; /* about the most that a piece holds until it has been taken */
    /* Runs on any thread, beside other calls of both functions. */
    void *(*make)(void *context, size_t index);
    /* Runs on any thread, but for one piece at a time and in their order. Once it has returned
     * false no new piece begins, and it still gets those that have begun. */
    bool (*take)(void *context, size_t index, void *made);
    void *context;
};

/* Returns when all is taken. If no thread can be started, the caller's does everything. */
void work_in_order(const struct work *work);
