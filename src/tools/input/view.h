/* A trace's devices at the moment that --at names. */
#pragma once

#include "core/model/evidence.h"
#include "tools/input/trace.h"

enum moment_kind { AT_OOM, AT_PEAK, AT_END, AT_TIME };

struct moment {
    enum moment_kind kind;
    uint64_t time;
};

struct device_view {
    struct profile profile;
    struct layout layout;
    bool has_layout; /* only if it was asked for, and every block is known */
};

struct view {
    struct moment moment;
    const struct model *model; /* the trace's, or `rewound` */
    struct model rewound;
    VEC(struct device_view) devices;
};

/* Returns false, with the reason in `problem`, if the trace cannot show that moment. A view of an
 * OOM has devices only while the ring holds that moment. Free it either way. */
bool view_open(struct view *view, struct trace *trace, struct moment moment, bool wants_layout,
               struct buffer *problem);
void view_free(struct view *view);
/* NULL for host and managed memory, and for a trace with no steps. The caller frees it. */
struct evidence *view_evidence(const struct view *view, const struct device_view *device);

/* Accepts oom, peak, end, or a time. */
bool moment_parse(const char *text, struct moment *moment);
const char *moment_name(struct moment moment);
