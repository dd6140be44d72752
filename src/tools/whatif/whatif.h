/* What `cutrace whatif` has found, and its two forms of output. */
#pragma once

#include "tools/whatif/caveats.h"

struct smallest {
    struct conf conf;
    uint64_t capacity; /* or UNKNOWN */
};

struct findings {
    const struct trace *trace;
    const struct script *script;
    VEC(struct verdict) verdicts;
    VEC(struct smallest) smallest;
    caveat_list caveats;
};

void whatif_text(struct buffer *out, const struct findings *findings);
void whatif_print_json(const struct findings *findings);
