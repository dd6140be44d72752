/* Why a job ran out of memory, or is going to. Pure functions of the model, so the recorder and the
 * CLI say the same. docs/causes.md has each rule. */
#pragma once

#include "base/text.h"
#include "core/model/evidence.h"
#include "trace/header.h"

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

/* A cause that was ruled out, or could not be judged. */
struct remark {
    const char *id, *title;
    struct text reason; /* a clause; empty if there was simply no sign of it */
};

typedef VEC(struct remark) remark_list;

/* A usual remedy that will not help here. */
struct useless {
    const char *remedy;
    struct text reason; /* the rest of the sentence, after a colon */
};

typedef VEC(struct useless) useless_list;

struct diagnosis {
    VEC(struct cause) causes; /* ranked. A failure has at least one, which may be "unknown" */
    useless_list useless;
    remark_list ruled_out, not_judged;
    bool figures_are_untrue; /* so no cause on the GPU is named */
};

/* What is known of a process's end, beyond its model. */
struct process_end {
    bool ended_abruptly;
    bool others_saw_kill; /* in its cgroup, just after its trace ends */
};

/* What the causes that need no failure, such as a leak, are judged by. */
struct run_facts {
    const struct model *model;
    const struct profile *profile;   /* of one GPU; NULL if there is none */
    const struct evidence *evidence; /* of that profile, or NULL */
    struct process_end end;
};

struct diagnosis diagnose_failure(const struct identity *identity, const struct catalog *catalog,
                                  const struct failure *failure);
struct diagnosis diagnose_run(const struct identity *identity, const struct run_facts *run);
void diagnosis_free(struct diagnosis *diagnosis);

/* NULL if the diagnosis has no such cause. */
const struct cause *diagnosis_find(const struct diagnosis *diagnosis, const char *id);
const char *confidence_name(enum confidence confidence);
const char *use_name(enum use use);
/* What this process could have reserved on a GPU, by the last reading; UNKNOWN without one. */
uint64_t device_room(const struct model *model, const struct device *device);

/* Whether the driver refused although it reported far more free memory than was asked for. */
bool failure_had_plenty_free(const struct catalog *catalog, const struct failure *failure);
