/* The table of causes, and what their rules share. To add a cause, write its rule and give it a row
 * in CAUSES. */
#pragma once

#include "core/causes/cause.h"
#include "core/causes/situation.h"
#include "core/causes/terms.h"

/* Enough for most launches, lazy loads and handles, whose sizes the driver does not tell. */
#define USUAL_NEED (192 * MIB)

/* A rule fills in its cause, or else a reason. */
struct rule_result {
    struct cause cause;
    struct text reason;
    struct text name;  /* for the sentence being written, which can therefore have only one */
    const char *topic; /* NULL, or what that much of the batch's memory is known to be */
    uint64_t topic_bytes;
    tensor_set_list sets; /* of the items that the cause counts */
};

/* Only a measurement rules a cause out. A rule that merely finds nothing has seen no sign of it. */
enum answer { FOUND, RULED_OUT, NOT_JUDGED, NO_SIGN };

typedef enum answer rule(const struct situation *situation, struct rule_result *result);

/* What a rule cannot do without. */
enum requirement {
    NEEDS_FAILURE = 1,
    NEEDS_GPU = 2, /* a failure on one, or a healthy run's */
    NEEDS_TENSORS = 4,
    NEEDS_STEPS = 8,
    NEEDS_EVERY_EVENT = 16,
    NEEDS_RUN = 32,
    NEEDS_FULL_GPU = 64,

    OF_GPU = NEEDS_FAILURE | NEEDS_GPU,
    OF_FULL_GPU = OF_GPU | NEEDS_FULL_GPU,
    OF_CACHE = OF_FULL_GPU | NEEDS_TENSORS,
    OF_PROGRAM = OF_GPU | NEEDS_STEPS | NEEDS_EVERY_EVENT,
};

/* Between causes of at least medium confidence, the tier ranks before the bytes. A rule may move
 * its cause to another. */
enum tier {
    TIER_NOT_FULL, /* the GPU was not what ran out */
    TIER_FAULT,    /* memory that the job does not need, or did not need before */
    TIER_SHAPE,    /* memory that it needs, and could cut */
    TIER_LESSER,   /* it is there, and something else is the reason */
};

/* The rule, the id, the title, its needs and its tier. Rules run in this order. */
#define CAUSES(X)                                                                                 \
    X(host_kill, "host-kill", "killed for host memory", NEEDS_RUN, TIER_NOT_FULL)                 \
    X(pinned_host, "pinned-host", "pinned host memory", NEEDS_FAILURE, TIER_NOT_FULL)             \
    X(memory_cap, "memory-cap", "a memory cap", OF_GPU | NEEDS_TENSORS, TIER_NOT_FULL)            \
    X(driver_limit, "driver-limit", "a refusal with plenty free", OF_GPU, TIER_NOT_FULL)          \
    X(impossible_request, "impossible-request", "an impossible request", OF_GPU, TIER_NOT_FULL)   \
    X(other_process, "other-process", "another process", OF_FULL_GPU, TIER_FAULT)                 \
    X(ranks_share_gpu, "ranks-share-gpu", "ranks on one GPU", OF_FULL_GPU, TIER_FAULT)            \
    X(shared_with_host, "shared-with-host", "memory shared with the host", OF_FULL_GPU,           \
      TIER_FAULT)                                                                                 \
    X(second_framework, "second-framework", "a second framework", OF_FULL_GPU, TIER_FAULT)        \
    X(non_framework, "non-framework", "memory outside PyTorch", OF_CACHE, TIER_SHAPE)             \
    X(page_rounding, "rounding", "rounding to whole pages", OF_FULL_GPU, TIER_FAULT)              \
    X(starved_library, "starved-library", "a starved library", OF_CACHE, TIER_FAULT)              \
    X(fragmentation, "fragmentation", "fragmentation", OF_CACHE | NEEDS_STEPS, TIER_FAULT)        \
    X(stream_delay, "stream-delay", "frees that wait for a stream", OF_CACHE | NEEDS_STEPS,       \
      TIER_FAULT)                                                                                 \
    X(graph_pools, "graph-pools", "CUDA graph pools", OF_CACHE | NEEDS_STEPS, TIER_FAULT)         \
    X(leak, "leak", "a leak", OF_PROGRAM & ~NEEDS_FAILURE, TIER_FAULT)                            \
    X(previous_step_kept, "previous-step-kept", "the previous step kept", OF_PROGRAM, TIER_SHAPE) \
    X(accumulated_results, "accumulated-results", "accumulated results", OF_PROGRAM, TIER_FAULT)  \
    X(missing_no_grad, "missing-no-grad", "a missing no_grad", OF_PROGRAM, TIER_FAULT)            \
    X(growing_graph, "growing-graph", "a growing graph", OF_PROGRAM, TIER_SHAPE)                  \
    X(inert_checkpointing, "inert-checkpointing", "inert checkpointing", OF_PROGRAM, TIER_FAULT)  \
    X(reference_cycles, "reference-cycles", "reference cycles", OF_PROGRAM, TIER_FAULT)           \
    X(held_exception, "held-exception", "a held exception", OF_PROGRAM, TIER_FAULT)               \
    X(data_spike, "data-spike", "a data spike", OF_PROGRAM, TIER_FAULT)                           \
    X(load_save_copy, "load-save-copy", "a second copy of the weights", OF_PROGRAM, TIER_FAULT)   \
    X(weight_copies, "weight-copies", "copies of the weights", OF_PROGRAM, TIER_FAULT)            \
    X(idle_weights, "idle-weights", "an idle model", OF_PROGRAM, TIER_FAULT)                      \
    X(unsharded, "unsharded", "unsharded memory", OF_PROGRAM, TIER_FAULT)                         \
    X(kv_cache, "kv-cache", "the KV cache", OF_PROGRAM, TIER_SHAPE)                               \
    X(optimizer_state, "optimizer-state", "optimizer state", OF_PROGRAM, TIER_SHAPE)              \
    X(dominant_buffer, "dominant-buffer", "one large buffer", OF_PROGRAM, TIER_SHAPE)             \
    X(giant_temporaries, "giant-temporaries", "giant temporaries", OF_PROGRAM, TIER_SHAPE)        \
    X(does_not_fit, "does-not-fit", "it does not fit", OF_PROGRAM | NEEDS_FULL_GPU, TIER_SHAPE)

#define DECLARE_RULE(test, id, title, needs, tier) rule test;
CAUSES(DECLARE_RULE)

/* Each of these takes a format and its arguments, as text_add does. The macros in capitals, here
 * and below, use the `situation` and the `result` of the rule that they stand in. */
#define EVIDENCE(...) text_add(text_list_add(&result->cause.evidence), __VA_ARGS__)
#define USELESS(remedy, ...) text_add(useless_add(&result->cause.useless, remedy), __VA_ARGS__)
/* The same for a fix of the table, which no later cause may then advise. */
#define USELESS_FIX(kind, remedy, ...) \
    (USELESS(remedy, __VA_ARGS__),     \
     result->cause.useless.items[result->cause.useless.count - 1].id = fix_id(kind))
#define ruled_out(result, ...) (text_add(&(result)->reason, __VA_ARGS__), RULED_OUT)
#define not_judged(result, ...) (text_add(&(result)->reason, __VA_ARGS__), NOT_JUDGED)

#define items_each(item) vec_each (item, &situation->inventory.items)

/* Adds a fix, unless the cause has one of that id. Its words go by the failed request's terms and
 * by `terms`. `name` may be NULL. */
void offer(const struct situation *situation, struct rule_result *result, enum fix_kind kind,
           struct saving saving, unsigned terms, const struct text *name);
#define OFFER(kind, saving, terms, name) offer(situation, result, kind, saving, terms, name)
#define ADVISE(kind) OFFER(kind, SOME(0), 0, NULL)
#define SOME(bytes) ((struct saving){bytes, SAVES_SOME})
#define ABOUT(bytes) ((struct saving){bytes, SAVES_ABOUT})
#define AT_MOST(bytes) ((struct saving){bytes, SAVES_AT_MOST})
/* Puts the fixes from position `first` on in order of what they would save. */
void rank_fixes(struct rule_result *result, size_t first);

/* Appends a remedy that will not help, and returns its reason to be written. */
struct text *useless_add(remark_list *list, const char *remedy);
enum answer too_few_steps(const struct situation *situation, struct rule_result *result);
enum answer found(struct rule_result *result, enum confidence confidence);
/* Counts `bytes` of a site towards the cause. */
void attribute(struct rule_result *result, struct site site, uint64_t bytes);
/* Counts all of each site. */
void attribute_all(struct rule_result *result, const site_list *sites);
void attribute_item(struct rule_result *result, const struct item *item);
void forget_attribution(struct rule_result *result);
/* Counts the failed request too. */
void attribute_request(const struct situation *situation, struct rule_result *result);

/* Names for a sentence's %p. The first is the line with the most of the cause's bytes. */
const struct text *largest_line(const struct situation *situation, struct rule_result *result);
const struct text *name_of(const struct situation *situation, struct rule_result *result,
                           uint32_t stack);
/* The same, but of a site in a library only the user's line above it, which they can edit. */
const struct text *users_line(const struct situation *situation, struct rule_result *result,
                              uint32_t stack);
/* The line that called the outermost model on the way to the cause's largest site. */
const struct text *model_caller(const struct situation *situation, struct rule_result *result);
/* A name for a sentence's %p that is any text. */
PRINTF(2) const struct text *plain_name(struct rule_result *result, const char *format, ...);
/* The frame that called the outermost model on the way to a stack; NULL if it has none. */
const struct frame *caller_of(const struct situation *situation, uint32_t stack);
/* The stack with the most of the cause's bytes. */
uint32_t largest_stack(const struct rule_result *result);
/* "23% of the GPU". */
struct short_text share(const struct situation *situation, uint64_t bytes);
#define SHARE(bytes) (share(situation, bytes).text)
#define TOP_LINE largest_line(situation, result)

/* Whether it covers the shortfall, and a twentieth of the GPU. */
bool is_material(const struct situation *situation, uint64_t bytes);
/* Rises with the share of the GPU, since a small part explains little of why it was full. */
enum confidence confidence_by_share(const struct situation *situation, uint64_t bytes);

/* growth.c: what has piled up from step to step, or in a result that keeps being joined. */
uint64_t growing_bytes(const struct situation *situation);

unsigned traits_of(const struct situation *situation, const struct site_study *study);
/* Whether its operator is one of `names`, which are separated by spaces. */
bool operator_is(const struct situation *situation, uint32_t stack, const char *names);
/* Operators that make a tensor to be filled, not a result. */
#define FACTORIES "empty zeros ones full rand randn randint arange empty_strided"
#define CONCATENATIONS "cat concat concatenate stack vstack hstack"

/* Whether it is made by the program's own line as a tensor to be filled, or moved to the GPU. */
bool is_input(const struct situation *situation, const struct site_study *study);

/* Whether the failure came while a model was being built, moved or loaded. */
static inline bool is_loading(const struct situation *situation)
{
    return situation->evidence->failed.phase == PHASE_SETUP ||
           situation->evidence->failed.phase == PHASE_LOAD;
}

static inline uint64_t site_bytes(const struct site *site)
{
    return site->bytes > 0 ? (uint64_t)site->bytes : 0;
}
