/* What a rule finds. */
#pragma once

#include "base/text.h"
#include "core/model/evidence.h"

enum confidence { CONFIDENCE_LOW, CONFIDENCE_MEDIUM, CONFIDENCE_HIGH };

struct cause {
    const char *id, *title;
    enum confidence confidence;
    uint64_t bytes;     /* that it explains; UNKNOWN if it has no size */
    site_list sites;    /* largest first */
    text_list evidence; /* sentences, of which the first stands alone */
    text_list advice;   /* the best first */
    uint64_t last_step; /* of a leak: where memory runs out; 0 if unknown */
};

/* A usual remedy that will not help here. */
struct useless {
    const char *remedy;
    struct text reason; /* the rest of the sentence, after a colon */
};

typedef VEC(struct useless) useless_list;

static inline const char *use_name(enum use use)
{
    static const char *const names[USES] = {"weights",     "gradients",   "optimizer state",
                                            "activations", "temporaries", "other"};
    return names[use];
}
