#include "core/causes/rules.h"

enum { SITES_KEPT = 32 };

/* What a rule cannot do without. */
enum need {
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

/* Between causes of at least medium confidence, the tier ranks before the bytes. */
enum tier {
    TIER_NOT_FULL, /* the GPU was not what ran out */
    TIER_FAULT,    /* memory that the job does not need, or did not need before */
    TIER_SHAPE,    /* memory that it needs, and could cut */
    TIER_FALLBACK,
};

static const struct row {
    const char *id, *title;
    rule *test;
    unsigned needs;
    enum tier tier;
} rows[] = {
    {"host-kill", "killed for host memory", host_kill, NEEDS_RUN, TIER_NOT_FULL},
    {"pinned-host", "pinned host memory", pinned_host, NEEDS_FAILURE, TIER_NOT_FULL},
    {"memory-cap", "a memory cap", memory_cap, OF_GPU | NEEDS_TENSORS, TIER_NOT_FULL},
    {"driver-limit", "a refusal with plenty free", driver_limit, OF_GPU, TIER_NOT_FULL},
    {"impossible-request", "an impossible request", impossible_request, OF_GPU, TIER_NOT_FULL},
    {"other-process", "another process", other_process, OF_FULL_GPU, TIER_FAULT},
    {"ranks-share-gpu", "ranks on one GPU", ranks_share_gpu, OF_FULL_GPU, TIER_FAULT},
    {"shared-with-host", "memory shared with the host", shared_with_host, OF_FULL_GPU, TIER_FAULT},
    {"second-framework", "a second framework", second_framework, OF_FULL_GPU, TIER_FAULT},
    {"non-framework", "memory outside PyTorch", non_framework, OF_CACHE, TIER_SHAPE},
    {"rounding", "rounding to whole pages", page_rounding, OF_FULL_GPU, TIER_FAULT},
    {"starved-library", "a starved library", starved_library, OF_CACHE, TIER_FAULT},
    {"fragmentation", "fragmentation", fragmentation, OF_CACHE | NEEDS_STEPS, TIER_FAULT},
    {"stream-delay", "frees that wait for a stream", stream_delay, OF_CACHE | NEEDS_STEPS,
     TIER_FAULT},
    {"graph-pools", "CUDA graph pools", graph_pools, OF_CACHE | NEEDS_STEPS, TIER_FAULT},
    {"leak", "a leak", leak, OF_PROGRAM & ~NEEDS_FAILURE, TIER_FAULT},
    {"previous-step-kept", "the previous step kept", previous_step_kept, OF_PROGRAM, TIER_SHAPE},
    {"accumulated-results", "accumulated results", accumulated_results, OF_PROGRAM, TIER_FAULT},
    {"missing-no-grad", "a missing no_grad", missing_no_grad, OF_PROGRAM, TIER_FAULT},
    {"reference-cycles", "reference cycles", reference_cycles, OF_PROGRAM, TIER_FAULT},
    {"held-exception", "a held exception", held_exception, OF_PROGRAM, TIER_FAULT},
    {"data-spike", "a data spike", data_spike, OF_PROGRAM, TIER_FAULT},
    {"optimizer-state", "optimizer state", optimizer_state, OF_PROGRAM, TIER_SHAPE},
    {"load-save-copy", "a second copy of the weights", load_save_copy, OF_PROGRAM, TIER_FAULT},
    {"giant-temporaries", "giant temporaries", giant_temporaries, OF_PROGRAM, TIER_SHAPE},
    {"does-not-fit", "it does not fit", does_not_fit, OF_PROGRAM | NEEDS_FULL_GPU, TIER_FALLBACK},
};

/* A cause gives way to a more particular one that explains the same memory. */
static const struct {
    const char *general, *particular;
} overlaps[] = {
    {"leak", "missing-no-grad"},
    {"leak", "accumulated-results"},
    {"previous-step-kept", "missing-no-grad"},
    {"previous-step-kept", "accumulated-results"},
    {"previous-step-kept", "held-exception"},
    {"giant-temporaries", "accumulated-results"},
};

static const struct row unknown_row = {"unknown", "unknown", unknown_cause, 0, TIER_FALLBACK};

struct finding {
    const struct row *row;
    struct inquest inquest;
};

typedef VEC(struct finding) finding_list;

static bool applies(const struct row *row, const struct situation *situation)
{
    const struct profile *profile = situation->profile;
    return (!(row->needs & NEEDS_FAILURE) || situation->failure) &&
           (!(row->needs & NEEDS_RUN) || situation->run) &&
           (!(row->needs & NEEDS_GPU) || (profile && is_gpu(profile->device)));
}

/* NULL, or what the trace lacks for this rule. */
static const char *lack_of(const struct row *row, const struct situation *situation)
{
    const struct profile *profile = situation->profile;
    if (row->needs & NEEDS_GPU && situation->is_untrue)
        return "the figures cannot be true";
    if (row->needs & NEEDS_TENSORS && !profile->has_tensors)
        return "the trace has no PyTorch tensors";
    if (row->needs & NEEDS_STEPS && !situation->evidence)
        return "an older cutrace recorded this, and kept no steps";
    if (row->needs & NEEDS_EVERY_EVENT && coverage_loss(&profile->coverage) == LOSS_EVENTS)
        return "events were lost";
    if (row->needs & NEEDS_EVERY_EVENT && situation->pool_hides)
        return "the blocks inside a framework's pool are not visible";
    return NULL;
}

static void sentences_free(sentence_list *list)
{
    vec_each (sentence, list)
        free(*sentence);
    vec_free(list);
}

static void cause_free(struct cause *cause)
{
    vec_free(&cause->sites);
    sentences_free(&cause->evidence);
    sentences_free(&cause->advice);
}

static enum answer answer_of(const struct row *row, const struct situation *situation,
                             struct inquest *inquest)
{
    const char *lack = lack_of(row, situation);
    if (lack)
        return not_judged(inquest, "%s", lack);
    if (!situation->has_plenty || row->tier == TIER_NOT_FULL)
        return row->test(situation, inquest);
    if (row->needs & NEEDS_FULL_GPU && situation->requested)
        return ruled_out(inquest, "%s was free", SIZE(situation->failure->free));
    /* Nothing shows that the job would have got through with less in use. */
    enum answer answer = row->test(situation, inquest);
    enum confidence most = situation->requested ? CONFIDENCE_MEDIUM : CONFIDENCE_LOW;
    inquest->cause.confidence = min_u64(inquest->cause.confidence, most);
    return answer;
}

static void ask(const struct row *row, struct situation *situation, finding_list *findings,
                struct diagnosis *diagnosis)
{
    struct inquest inquest = {.cause = {.id = row->id, .title = row->title}};
    enum answer answer = answer_of(row, situation, &inquest);
    if (answer == FOUND) {
        if (row->tier == TIER_FAULT && inquest.cause.confidence == CONFIDENCE_HIGH)
            situation->needless = max_u64(situation->needless, inquest.cause.bytes);
        sites_normalize(&inquest.cause.sites);
        inquest.cause.sites.count = min_u64(inquest.cause.sites.count, SITES_KEPT);
        *vec_push(findings) = (struct finding){row, inquest};
        return;
    }
    remark_list *remarks = answer == RULED_OUT ? &diagnosis->ruled_out : &diagnosis->not_judged;
    *vec_push(remarks) = (struct remark){row->id, row->title, inquest.reason};
    cause_free(&inquest.cause);
    sentences_free(&inquest.useless);
}

static struct cause *cause_named(const finding_list *findings, const char *id)
{
    vec_each (finding, findings)
        if (strcmp(finding->row->id, id) == 0)
            return &finding->inquest.cause;
    return NULL;
}

static void settle_overlaps(const finding_list *findings)
{
    for (size_t i = 0; i < COUNT_OF(overlaps); i++) {
        struct cause *general = cause_named(findings, overlaps[i].general);
        const struct cause *particular = cause_named(findings, overlaps[i].particular);
        if (general && particular && particular->confidence > CONFIDENCE_LOW &&
            particular->bytes >= general->bytes / 4 * 3)
            general->confidence = CONFIDENCE_LOW;
    }
}

static int likeliest_first(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    const struct cause *first = &a->inquest.cause, *second = &b->inquest.cause;
    int order =
        compare_u64(first->confidence == CONFIDENCE_LOW, second->confidence == CONFIDENCE_LOW);
    order = order ? order : compare_u64(a->row->tier, b->row->tier);
    order = order ? order : compare_u64(second->confidence, first->confidence);
    order = order ? order : compare_u64(second->bytes, first->bytes);
    return order ? order : (a->row > b->row) - (a->row < b->row);
}

static void diagnose(struct diagnosis *diagnosis, struct situation *situation)
{
    finding_list findings = {0};
    *diagnosis = (struct diagnosis){.figures_are_untrue = situation->is_untrue};
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++)
        if (applies(row, situation))
            ask(row, situation, &findings, diagnosis);
    if (!findings.count && situation->failure)
        ask(&unknown_row, situation, &findings, diagnosis);
    settle_overlaps(&findings);
    vec_sort(&findings, likeliest_first);
    vec_each (finding, &findings) {
        *vec_push(&diagnosis->causes) = finding->inquest.cause;
        if (finding == findings.items)
            diagnosis->useless = finding->inquest.useless;
        else
            sentences_free(&finding->inquest.useless);
    }
    vec_free(&findings);
}

void diagnose_failure(struct diagnosis *diagnosis, const struct identity *identity,
                      const struct catalog *catalog, const struct failure *failure)
{
    struct situation situation = situation_of_failure(identity, catalog, failure);
    diagnose(diagnosis, &situation);
    add_useless_advice(&situation, diagnosis);
}

void diagnose_run(struct diagnosis *diagnosis, const struct identity *identity,
                  const struct run_facts *run)
{
    struct situation situation = situation_of_run(identity, run);
    diagnose(diagnosis, &situation);
}

static void remarks_free(remark_list *remarks)
{
    vec_each (remark, remarks)
        free(remark->reason);
    vec_free(remarks);
}

void diagnosis_free(struct diagnosis *diagnosis)
{
    vec_each (cause, &diagnosis->causes)
        cause_free(cause);
    vec_free(&diagnosis->causes);
    sentences_free(&diagnosis->useless);
    remarks_free(&diagnosis->ruled_out);
    remarks_free(&diagnosis->not_judged);
}

const struct cause *diagnosis_find(const struct diagnosis *diagnosis, const char *id)
{
    vec_each (cause, &diagnosis->causes)
        if (strcmp(cause->id, id) == 0)
            return cause;
    return NULL;
}

const char *confidence_name(enum confidence confidence)
{
    static const char *const names[] = {"low", "medium", "high"};
    return names[confidence];
}

const char *use_name(enum use use)
{
    static const char *const names[USES] = {"weights",     "gradients",   "optimizer state",
                                            "activations", "temporaries", "other"};
    return names[use];
}
