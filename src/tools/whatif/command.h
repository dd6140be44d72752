/* `cutrace whatif`: replays the job's principal process, and prints the answers. */
#pragma once

#include "core/pytorch/conf.h"
#include "tools/input/job.h"

struct whatif_options {
    bool json;
    VEC(struct conf) confs;
    uint64_t capacity; /* 0 for the recorded one */
};

/* Returns an exit status. */
int whatif_command(struct job *job, const struct whatif_options *options);
