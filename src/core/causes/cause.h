/* What a rule finds: a cause, with its evidence and advice, or a reason to set one aside. */
#pragma once

#include "base/text.h"
#include "core/model/evidence.h"

enum confidence { CONFIDENCE_LOW, CONFIDENCE_MEDIUM, CONFIDENCE_HIGH };

/* Something that does not apply, and why: a cause that was ruled out or could not be judged, or a
 * usual remedy that will not help. */
struct remark {
    const char *id, *title; /* a remedy has no id */
    struct text reason;     /* follows a colon; empty for a cause of which there was no sign */
};

typedef VEC(struct remark) remark_list;

struct cause {
    const char *id, *title;
    enum confidence confidence;
    uint64_t bytes;       /* that it explains; UNKNOWN if it has no size */
    site_list sites;      /* largest first */
    text_list evidence;   /* sentences, of which the first stands alone */
    text_list advice;     /* the best first */
    remark_list useless;  /* shown only if this cause ranks first */
    unsigned tier, order; /* of its rule, for ranking */
    uint64_t last_step;   /* of a leak: where memory runs out; 0 if unknown */
};

static inline const char *use_name(enum use use)
{
    static const char *const names[USES] = {"weights",     "gradients",   "optimizer state",
                                            "activations", "temporaries", "other"};
    return names[use];
}
