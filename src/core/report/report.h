/* Reports as text. One of a failure depends on nothing that happens after it, so the recorder's
 * and the CLI's are the same. */
#pragma once

#include "core/causes/diagnosis.h"
#include "core/report/subject.h"

void report_failure(struct buffer *out, const struct subject *subject,
                    const struct failure *failure);
/* `moment` completes "GPU memory ...", as in "at the peak". `evidence` may be NULL. */
void report_profile(struct buffer *out, const struct subject *subject,
                    const struct profile *profile, const struct evidence *evidence,
                    const char *moment);

/* What a trace with no failure shows beyond its peak. */
struct run_verdict {
    const struct diagnosis *diagnosis;
    const struct evidence *evidence; /* may be NULL */
    uint64_t peak_reserved, room;
    enum loss loss;
};

void report_run(struct buffer *out, const struct subject *subject, const struct profile *peak,
                const struct run_verdict *verdict);
