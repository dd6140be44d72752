/* The input of a replay: what a job asked of one GPU's caching allocator, in order, and how much of
 * the GPU was taken by everything else meanwhile.
 *
 * A trace is read into this log once. replay.h runs the log through the model of the allocator in
 * allocator.h, as often as a question needs. */
#pragma once

#include "base/text.h"
#include "core/model/profile.h"
#include "tools/input/trace.h"
#include "tools/replay/initial_state.h"
#include "tools/replay/size_guess.h"

/* The operand is an index into the log's array that is named here. */
enum log_entry_kind {
    LOG_ALLOC,          /* requests */
    LOG_FAILED_ALLOC,   /* requests: an OOM that the job caught */
    LOG_OPTIONAL_ALLOC, /* requests: one that the job can do without */
    LOG_DEFER_FREE,     /* a free that has to wait for other streams */
    LOG_FREE,           /* a free, or the end of that wait */
    /* amounts: the cache was emptied. If a request followed at once, the amount is what would
     * have been reserved otherwise, which shows whether a memory fraction may be the cause. */
    LOG_EMPTY_CACHE,
    LOG_LIBRARY_BYTES, /* amounts: all that other libraries now hold */
    LOG_PRIVATE_BYTES, /* amounts: all that the private pools of CUDA graphs now hold */
    LOG_UNTRACED,      /* untraced: the bounds that hold from here on */
};

struct log_entry {
    uint32_t kind : 4, slot : 28;
    uint32_t operand;
};

struct bounds {
    uint64_t least, most;
};

/* The `period` entries from `start` on come `times` times in a row. */
struct repeat {
    size_t start, period, times;
};

enum { ENTRIES_PER_TIMESTAMP = 64, MOST_SLOTS = 1 << 28 };

/* A margin is the bytes to spare or, below 0, the bytes that are lacking. */
#define MARGIN_UNKNOWN INT64_MIN

#define EVENTS_LOST "events were lost, so the order of requests is unknown"

enum log_end { ENDS_WITHOUT_OOM, ENDS_AT_PYTORCH_OOM, ENDS_AT_LIBRARY_OOM };

/* Hears of each LOG_ALLOC just after it is added, with the event and the model that it came from.
 */
typedef void allocation_notice(void *context, const struct model *model, const struct event *event);

struct request_log {
    /* Known before the events are read. */
    const struct catalog *catalog;
    uint16_t device;
    uint64_t capacity;
    struct conf conf;  /* as recorded */
    bool is_snapshot;  /* a capacity then means only the room that PyTorch's allocator has */
    bool has_requests; /* the trace gives the sizes asked for, and not only those of the blocks */
    bool ties_by_age;  /* of two equal free blocks PyTorch takes the older, and not the lower */
    bool lacks_end;    /* there is no failure, but the run may have gone on past the trace */
    enum log_end end;
    const struct failure *failure; /* the trace's last, or NULL */
    uint64_t first_event;          /* the run's earlier events are left out, to save time */
    uint64_t end_time;
    uint64_t entry_budget; /* how many entries all the replays of one question may run */

    allocation_notice *notice; /* may be NULL */
    void *notice_context;

    struct text problem; /* why the log cannot be replayed; empty if it can */

    bool is_wrapped;   /* it starts after the run did, from `initial` */
    bool is_shortened; /* it starts even later than the ring does */
    uint64_t start_time;
    struct initial_state initial;
    uint64_t earlier_peak_excess; /* how much higher the tensors peaked before the start */

    VEC(struct log_entry) entries;
    VEC(struct repeat) repeats; /* in order; none until request_log_find_repeats */
    struct requests requests;
    VEC(uint64_t) amounts, timestamps;
    /* The memory that no traced call accounts for: the context, modules and other processes. It is
     * known only at readings of free memory, so the time between two readings has bounds. */
    VEC(struct bounds) untraced;
    VEC(uint32_t) failed_requests; /* the last OOM's, once for each stream it may have been on */

    struct size_stats size_stats;
    VEC(enum segment_order) orders; /* those that the recorded addresses leave possible */
    bool has_readings;
    uint64_t
        headroom; /* the most that a strict replay withholds; 0 for the usual part of the GPU */
    uint32_t slot_count;
    uint64_t allocations, caught_ooms, private_peak;
    uint64_t peak_reserved; /* as recorded, private pools included */
    int64_t margin;         /* as recorded */
    struct bounds cap;      /* of a memory fraction that the program set; NO_LIMIT if none shows */
};

/* Reads up to the last OOM, on its GPU, or else the whole run on the fullest GPU. Of a longer run
 * it takes about the last `most_events`. */
void request_log_read(struct request_log *log, struct trace *trace, uint64_t most_events);

struct log_scope {
    uint16_t device;
    uint64_t end_time, most_events;
    /* May be NULL. If the reading has to start over, the next allocation is the first again. */
    allocation_notice *notice;
    void *notice_context;
};

void request_log_read_part(struct request_log *log, struct trace *trace, struct log_scope scope);
void request_log_free(struct request_log *log);

/* For request_log_read. Makes `log` from `blank` and the events since the last checkpoint up to the
 * time `from`, or with 0 from all of them. False if the model of the allocator diverged. */
bool request_log_build(struct request_log *log, const struct request_log *blank,
                       struct trace *trace, uint64_t from);

static inline void request_log_add(struct request_log *log, uint64_t time, enum log_entry_kind kind,
                                   uint32_t slot, size_t operand)
{
    if (log->entries.count % ENTRIES_PER_TIMESTAMP == 0)
        *vec_push(&log->timestamps) = time;
    *vec_push(&log->entries) = (struct log_entry){kind, slot % MOST_SLOTS, (uint32_t)operand};
}

static inline void request_log_add_amount(struct request_log *log, uint64_t time,
                                          enum log_entry_kind kind, uint64_t amount)
{
    request_log_add(log, time, kind, 0, log->amounts.count);
    *vec_push(&log->amounts) = amount;
}

static inline bool request_log_is_usable(const struct request_log *log)
{
    return !log->problem.plain.count;
}
