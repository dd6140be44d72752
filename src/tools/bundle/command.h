/* `cutrace bundle`: packs a job and its reports into one zip, within a size. */
#pragma once

#include "tools/bundle/bundle.h"

struct bundle_options {
    const char *output;
    enum privacy privacy;
    uint64_t most_bytes;
};

/* Returns an exit status. */
int bundle_command(const struct job_request *request, const struct bundle_options *options);
