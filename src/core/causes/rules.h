/* What the rules share. Not for use outside this folder. */
#pragma once

#include "base/units.h"
#include "core/analysis/balance.h"
#include "core/causes/diagnosis.h"

#include <inttypes.h>

/* Enough for most launches, lazy loads and handles, whose sizes the driver does not tell. */
#define USUAL_NEED (192 * MIB)

struct situation {
    const struct identity *identity;
    const struct catalog *catalog;
    const struct profile *profile;
    const struct evidence *evidence;
    const struct failure *failure; /* NULL for a run's own findings, ... */
    const struct run_facts *run;   /* ... which have this instead */
    struct balance balance;
    uint64_t capacity;  /* the GPU's, or else all that is known of it */
    uint64_t room;      /* what this process's allocator could have had; may be UNKNOWN */
    uint64_t requested; /* 0 if it has no size */
    uint64_t shortfall; /* the request less what was free */
    uint64_t excess;    /* live blocks and the request, less the room; 0 if they fit */
    uint64_t needless;  /* the most that an earlier rule has found the job not to need */
    bool is_capped;     /* PyTorch refused without asking the driver */
    bool has_plenty;    /* the driver refused with far more free than such a request takes */
    bool is_untrue;     /* the figures contradict each other */
    bool pool_hides;    /* the blocks are a framework's pools, not its tensors */
};

struct situation situation_of_failure(const struct identity *identity,
                                      const struct catalog *catalog, const struct failure *failure);
struct situation situation_of_run(const struct identity *identity, const struct run_facts *run);
void add_useless_advice(const struct situation *situation, struct diagnosis *diagnosis);

/* Whether the request was PyTorch's, which its idle memory can serve and no other. */
bool is_for_tensor(const struct situation *situation);
/* What failed, to follow "for": "a kernel's launch", or an allocation's size. */
struct short_text purpose(const struct situation *situation);
#define PURPOSE (purpose(situation).text)

/* A rule fills in its cause, and what will not help if that ranks first. */
struct inquest {
    struct cause cause;
    sentence_list useless;
    char *reason;
};

enum answer { FOUND, RULED_OUT, NOT_JUDGED };

typedef enum answer rule(const struct situation *situation, struct inquest *inquest);

rule host_kill, pinned_host, memory_cap, driver_limit, impossible_request;
rule other_process, ranks_share_gpu, shared_with_host;
rule second_framework, non_framework, page_rounding, starved_library;
rule fragmentation, stream_delay, graph_pools;
rule leak, accumulated_results, reference_cycles;
rule previous_step_kept, missing_no_grad, held_exception, load_save_copy;
rule data_spike, optimizer_state, giant_temporaries, does_not_fit, unknown_cause;

#define SENTENCE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

SENTENCE(2) void say_in(sentence_list *list, const char *format, ...);
SENTENCE(2) enum answer ruled_out(struct inquest *inquest, const char *format, ...);
SENTENCE(2) enum answer not_judged(struct inquest *inquest, const char *format, ...);
enum answer too_few_steps(const struct situation *situation, struct inquest *inquest);
#define EVIDENCE(inquest, ...) say_in(&(inquest)->cause.evidence, __VA_ARGS__)
#define ADVISE(inquest, ...) say_in(&(inquest)->cause.advice, __VA_ARGS__)
#define USELESS(inquest, ...) say_in(&(inquest)->useless, __VA_ARGS__)

enum answer found(struct inquest *inquest, enum confidence confidence);
/* Counts `bytes` of a site towards the cause. */
void blame(struct inquest *inquest, struct site site, uint64_t bytes);
/* Counts the failed request too. */
void blame_request(const struct situation *situation, struct inquest *inquest);

struct name {
    char text[400];
};

/* The line with the most of the cause's bytes. */
struct name culprit(const struct situation *situation, const struct inquest *inquest);
struct name name_of(const struct situation *situation, uint32_t stack);
/* The line that called the outermost model on the way to the cause's largest site. */
struct name model_caller(const struct situation *situation, const struct inquest *inquest);
/* "23% of the GPU". */
struct short_text share(const struct situation *situation, uint64_t bytes);
#define SHARE(bytes) (share(situation, bytes).text)
#define CULPRIT (culprit(situation, inquest).text)

/* Whether it covers the shortfall, and a twentieth of the GPU. */
bool is_material(const struct situation *situation, uint64_t bytes);
/* A small share is only the last straw. */
enum confidence confidence_by_share(const struct situation *situation, uint64_t bytes);

unsigned traits_of(const struct situation *situation, const struct site_study *study);
/* Whether its operator is one of `names`, which are separated by spaces and end with one. */
bool operator_is(const struct situation *situation, uint32_t stack, const char *names);
/* `prefix` is how the file's path begins, from its package down. */
bool has_python_file(const struct situation *situation, uint32_t stack, const char *prefix);
/* Operators that make a tensor to be filled, not a result. */
#define FACTORIES "empty zeros ones full rand randn randint arange empty_strided "
#define CONCATENATIONS "cat concat concatenate stack vstack hstack "

#define MATH_ATTENTION_ADVICE                                                                      \
    "Attention used the math kernel, which is quadratic in the length. Shorten the input, or run " \
    "it under sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION), which says why if it cannot be used."

static inline uint64_t site_bytes(const struct site *site)
{
    return site->bytes > 0 ? (uint64_t)site->bytes : 0;
}
