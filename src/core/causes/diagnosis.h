/* Why a job ran out of memory, or is going to. Pure functions of the model, so the recorder and the
 * CLI say the same. docs/contributing/rules.md has the method. */
#pragma once

#include "core/causes/cause.h"
#include "core/causes/situation.h"

struct diagnosis {
    VEC(struct cause) causes; /* ranked. A failure has at least one, which may be "unknown" */
    remark_list ruled_out, not_judged;
    struct need need;      /* empty unless the GPU was full */
    bool lacks_optimizer;  /* so its backward passes are no micro-batches */
    bool is_before_update; /* the job trains, and is in its first step whatever loops it has run */
    bool figures_are_untrue; /* so no cause on the GPU is named */
};

struct diagnosis diagnose_failure(const struct identity *identity, const struct catalog *catalog,
                                  const struct failure *failure);
struct diagnosis diagnose_run(const struct identity *identity, const struct run_facts *run);
void diagnosis_free(struct diagnosis *diagnosis);

/* NULL if the diagnosis has no such cause. */
struct cause *diagnosis_find(const struct diagnosis *diagnosis, const char *id);
const char *confidence_name(enum confidence confidence);
