/* The allocator settings that a report may advise after PyTorch ran out of memory. */
#pragma once

#include "tools/input/trace.h"

/* A budget that keeps advice_seek to about half a second. */
enum { ADVICE_EVENTS = 200000 };

/* In rising order of precedence, among the answers for several settings. */
enum advice_kind {
    ADVICE_NOT_TRIED,
    ADVICE_DOES_NOT_FIT, /* under any of the usual settings */
    ADVICE_UNCERTAIN,
    ADVICE_GETS_FURTHER, /* under some setting, which is no reason to advise it */
    ADVICE_FITS,         /* under each of `settings` */
};

struct advised_setting {
    struct buffer conf; /* the whole value for PYTORCH_CUDA_ALLOC_CONF */
    uint64_t margin;    /* as an answer has it */
};

struct advice {
    enum advice_kind kind;
    VEC(struct advised_setting) settings; /* best first, which is expandable_segments if it fits */
    struct buffer reason;                 /* a clause for any kind but ADVICE_FITS */
};

/* Replays up to the trace's last failure, from `event_budget` events before it at most. It
 * never advises roundup_power2_divisions. Free the advice whatever its kind. */
void advice_seek(struct advice *advice, struct trace *trace, uint64_t event_budget);
void advice_free(struct advice *advice);
