/* Replays the scaled requests through the model of the allocator, to find the sizes that fit. */
#pragma once

#include "tools/fit/scaling.h"
#include "tools/replay/replay.h"

struct source {
    uint32_t request; /* a scaled one */
    bool is_scratch;
};

/* Takes over the log of the scaling's trial. */
struct search {
    const struct scaling *scaling;
    struct request_log *log;
    VEC(struct source) sources; /* of the log's requests from `first` on */
    size_t first;
    bool has_workspaces;
    uint64_t multiple; /* only its multiples are advised; the caller may change it from 1 */
};

void search_begin(struct search *search, const struct scaling *scaling);
void search_free(struct search *search);

/* What the context and other processes took throughout. */
uint64_t bytes_never_free(const struct trial *trial);
/* The largest size whose tensors alone are within `bytes`; 0 if there is none. */
uint64_t size_within(const struct scaling *scaling, uint64_t bytes);
/* Whether the replays agree that it fits. With `needs_workspaces`, cuDNN must get all that it asks
 * for. */
bool search_fits(struct search *search, const struct question *question, uint64_t size,
                 bool needs_workspaces);
/* The largest such size up to `most`; 0 if there is none. */
uint64_t search_largest(struct search *search, const struct question *question, uint64_t most,
                        bool needs_workspaces);
/* A replay on a GPU that has room for anything. */
struct outcome search_peaks(struct search *search, uint64_t size);
