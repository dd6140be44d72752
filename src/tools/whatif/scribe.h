/* Writes a script as the trace goes by, and checks the allocator's model against it. Not for use
 * outside this folder. */
#pragma once

#include "tools/whatif/request_log.h"

#define EVENTS_LOST "events were lost, so the order of requests is unknown"

/* The memory that is not the default pools' to use. */
struct surroundings {
    uint64_t direct;  /* the model's count, as of the last event */
    uint64_t other;   /* the same without PyTorch's pages that are not mapped yet */
    uint64_t reading; /* the last of untraced memory; UNKNOWN before the first */
    uint64_t peak_reserved, peak_held; /* in this stretch, with other libraries' memory */
    struct ordmap private_segments;    /* their sizes, by address */
    uint64_t private_bytes, captures;
};

/* What the allocator has done with the driver since its last report of a tensor. */
struct errand {
    uint64_t released, reserved_before;
    bool has_grown, was_refused;
    uint64_t room; /* the most that the refusals allow */
    VEC(uint32_t) synchronized;
    struct event request; /* its kind is 0 if there was none */
};

struct scribe {
    struct script *script;
    struct model *model;
    struct allocator allocator;
    struct ordmap streams, slots, waits;
    VEC(uint32_t) spare_slots;
    struct surroundings around;
    struct errand errand;
    struct spread spread;
    uint64_t segment_bytes; /* the model's count, as of the last event */
    uint64_t peak_allocated, peak_reserved, earlier_peak;
    bool is_waiting; /* for the script's first event */
    bool knows_kind, has_departed, is_done;
};

/* script.c: forgets all that a scribe has written. */
void script_restart(struct script *script);

/* scribe.c */
/* Returns false if the recorded settings did not rebuild the recorded segments. It reads from the
 * last checkpoint up to the time `from`, or with 0 from the ring's start. */
bool scribe_write(struct script *script, struct trace *trace, uint64_t from);
void scribe_add(struct scribe *scribe, enum move_kind kind, uint32_t slot, uint32_t operand);
void scribe_add_amount(struct scribe *scribe, enum move_kind kind, uint64_t amount);
void scribe_obstruct(struct scribe *scribe, const char *reason);
/* The obstacle that the model has done otherwise than PyTorch did. */
void scribe_depart(struct scribe *scribe);
/* Segments that went back with no refusal from the driver: by empty_cache(), or because a memory
 * fraction stood in the way of `wanted` more bytes. Less than a flush, which also waits for every
 * pending block, is left to the allocator. */
void scribe_explain_releases(struct scribe *scribe, uint64_t wanted);
/* The size that was asked for in place of `block`, or 0 if the trace does not say. */
uint64_t scribe_request_for(const struct scribe *scribe, uint64_t block);
/* Gives the model the answers that the driver gave. `reserved` is PyTorch's total afterwards. */
const struct piece *scribe_take(struct scribe *scribe, uint32_t slot, const struct request *request,
                                uint64_t reserved);
void scribe_end_errand(struct scribe *scribe);

/* scribe_failures.c */
void scribe_on_refusal(struct scribe *scribe, const struct event *event);
void scribe_on_failure(struct scribe *scribe, const struct event *event);

/* surroundings.c */
void surroundings_begin(struct scribe *scribe);
void surroundings_see(struct scribe *scribe, const struct event *event);
/* Call it when the allocator has grown. */
void surroundings_observe(struct scribe *scribe);
/* Ends the stretch at a reading of untraced memory, or at UNKNOWN, and begins the next. */
void surroundings_read(struct scribe *scribe, uint64_t untraced);
bool surroundings_own(const struct scribe *scribe, const struct region *segment);
