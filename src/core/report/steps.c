#include "core/report/steps.h"

#include "base/units.h"
#include "core/causes/diagnosis.h"

#include <inttypes.h>
#include <stdio.h>

enum { ROWS_SHOWN = 6 };

void append_inferred_step(struct buffer *out, const struct evidence *evidence, uint64_t time)
{
    const struct series *outer = evidence ? &evidence->series[SERIES_OUTER] : NULL;
    if (outer && !outer->kind && time >= evidence->working_since)
        buffer_printf(out, ", step 1 (inferred)");
    else if (outer && (outer->kind == STEPS_TRAINING || outer->runs_model) &&
             outer->kind != STEPS_MARKED)
        buffer_printf(out, ", step %" PRIu64 " (inferred)", series_locate(outer, time));
}

void text_uses(struct buffer *out, const struct evidence *evidence)
{
    uint64_t known = 0;
    for (enum use use = 0; evidence && use < USE_TEMPORARIES; use++)
        known += evidence->uses[use];
    if (!known)
        return;
    buffer_printf(out, "\nLIVE TENSORS BY USE (inferred)\n");
    for (enum use use = 0; use < USES; use++)
        if (evidence->uses[use])
            buffer_printf(out, "%12s  %s\n", SIZE(evidence->uses[use]), use_name(use));
}

static void append_row(struct buffer *out, uint64_t first, uint64_t last, struct step_levels levels,
                       const char *note)
{
    char numbers[48];
    int length = snprintf(numbers, sizeof numbers, "%" PRIu64, first);
    if (last > first)
        snprintf(numbers + length, sizeof numbers - (size_t)length, "-%" PRIu64, last);
    buffer_printf(out, "%16s %12s %12s%s\n", numbers, SIZE(levels.floor), SIZE(levels.peak), note);
}

void text_steps(struct buffer *out, const struct evidence *evidence, enum loss loss)
{
    static const char *const headings[STEPS_KINDS] = {
        [STEPS_LOOP] = "STEPS (inferred: passes of the outermost loop)",
        [STEPS_TRAINING] = "STEPS (inferred: one for each backward pass)",
        [STEPS_MARKED] = "STEPS (as marked)",
        [STEPS_TIME] = "SECONDS IN WHICH IT ALLOCATED (no steps were found)",
    };
    const struct series *series = evidence ? main_series(evidence->series) : NULL;
    if (!series ||
        series->count < (series->kind == STEPS_TIME ? ROWS_SHOWN : series->kind != STEPS_TRAINING))
        return;
    buffer_printf(out, "\n%s\n%16s %12s %12s%s\n", headings[series->kind], "", "floor", "peak",
                  loss == LOSS_EVENTS ? ", at least" : "");
    size_t count = series->stretches.count, each = (count + ROWS_SHOWN - 1) / ROWS_SHOWN;
    for (size_t first = 0; first < count; first += each) {
        struct step_levels levels = series->stretches.items[first];
        for (size_t i = first + 1; i < count && i < first + each; i++)
            step_widen(&levels, series->stretches.items[i].floor, series->stretches.items[i].peak);
        append_row(out, first * series->stride + 1,
                   min_u64((first + each) * series->stride, series->count), levels, "");
    }
    append_row(out, series->count + 1, 0, series->current, "  the last, as far as it got");
}
