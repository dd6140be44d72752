/* Splits the allocated bytes of a timeline's rows by line, by module and by use.
 *
 * A tensor's use depends on the moment and on the other tensors, so it is inferred anew for each
 * row. The rows of one stretch share most of their blocks. One pass over the model sums those whose
 * use is beyond doubt, and leaves only the rest to be visited for each row. */
#pragma once

#include "core/model/evidence.h"
#include "tools/html/track.h"

/* Work is counted in about nanoseconds, to bound the number of rows. It is a count, and no
 * measured time, so that a trace always gives the same page. */
enum { WORK_TO_PASS = 10, WORK_TO_SUM = 15, WORK_TO_INFER = 60 };

struct split_site {
    struct lone_rule rule;
    uint64_t bytes;   /* that every row of the stretch has */
    uint64_t stretch; /* for which the above hold */
    uint32_t line;
};

struct splitter {
    struct names *names;
    bool lacks_steps; /* as the trace ends, so that its report has no uses */
    struct use_cache cache;
    uint64_t work;

    const struct model *model;
    const struct device *device;
    struct series series[SERIES_COUNT];
    struct use_moment earliest;
    uint64_t stretch;
    bool has_uses, has_passed;

    VEC(struct split_site) sites; /* by stack */
    /* What every row of the stretch has: the stacks and the module parts, by part their bytes, and
     * the newest block. */
    VEC(uint32_t) common_stacks, common_parts;
    VEC(uint64_t) part_bytes;
    const struct block *common_newest;
    uint64_t common_serial;
    block_list rest;         /* the other live blocks */
    block_list row, doubted; /* of the row at hand */
};

/* Begins a stretch of one device. `first` is its earliest watermark, or NULL if its only row is the
 * state at `time`. The model may not change until the next call. */
void splitter_begin(struct splitter *splitter, const struct model *model,
                    const struct device *device, const struct watermark *first, uint64_t time);
/* Splits the track's last row, which is the device at `watermark`, or with NULL as it is. */
void splitter_split(struct splitter *splitter, struct track *track,
                    const struct watermark *watermark);
/* The same from a row's layout, whose blocks also get their uses. */
void splitter_split_blocks(struct splitter *splitter, struct track *track,
                           struct row_blocks *blocks);
/* The same again, for a row whose uses were judged beforehand. */
void splitter_sum_blocks(struct splitter *splitter, struct track *track,
                         const struct row_blocks *blocks);
/* Judges every block just as a report does. `failure` is NULL unless the moment is one's. */
void splitter_judge(struct splitter *splitter, struct row_blocks *blocks,
                    const struct failure *failure, bool is_now);
void splitter_free(struct splitter *splitter);
