/* The text of `cutrace whatif`. */
#include "core/report/coverage.h"
#include "core/report/subject.h"
#include "tools/output/render.h"
#include "tools/whatif/whatif.h"

static void append_conf(struct text *out, const struct conf *conf)
{
    size_t before = out->plain.count;
    conf_format(&out->plain, conf);
    if (out->plain.count == before)
        text_add(out, "default settings");
}

static const char *capacity_kind(const struct request_log *log)
{
    return log->is_snapshot ? " for PyTorch's allocator" : "";
}

static void append_heading(struct text *out, const struct whatif *whatif)
{
    const struct request_log *log = whatif->log;
    const struct failure *failure = log->failure;
    text_add(out, "What if, for %s, %s", process_name(&whatif->trace->reader.identity).text,
             device_name(log->device).text);
    if (log->capacity)
        text_add(out, " ({%s}%s)", SIZE(log->capacity), capacity_kind(log));
    if (!failure && trace_loss(whatif->trace))
        text_add(out, ": the trace has no failure, but is incomplete.\n");
    else if (!failure && !log->end_time)
        text_add(out, ": no OOM on record.\n");
    else if (!failure)
        text_add(out, ": no OOM in {%s}.\n", DURATION(log->end_time));
    else if (failure->attempt == ATTEMPT_ALLOCATION)
        text_add(out, ": %srequest for {%s} failed after {%s}.\n",
                 failure_is_pytorchs(failure) ? "PyTorch's " : "a ", SIZE(failure_request(failure)),
                 DURATION(log->end_time));
    else
        text_add(out, ": it ran out of memory after {%s}.\n", DURATION(log->end_time));
    append_date(&out->plain, "The run started ", &whatif->trace->reader.identity, 0, ".\n");
    if (request_log_is_usable(log))
        text_add(out,
                 "Under the recorded settings, the replay puts all %" PRIu64
                 " block%s where PyTorch did.\n",
                 log->allocations, plural(log->allocations));
}

static void append_peak(struct text *out, struct bounds peak)
{
    if (strcmp(SIZE(peak.least), SIZE(peak.most)) != 0)
        text_add(out, "{%s} to ", SIZE(peak.least));
    text_add(out, "{%s} at the peak; ", SIZE(peak.most));
}

static void append_answer(struct text *out, const struct request_log *log,
                          const struct answer *answer)
{
    static const struct {
        const char *words;
        enum style style;
    } fits[] = {
        [FIT_UNCERTAIN] = {"uncertain", STYLE_WARNING},
        [FIT_YES] = {"fits", STYLE_GOOD},
        [FIT_NO] = {"does not fit", STYLE_ALARM},
        [FIT_FURTHER] = {"gets further", STYLE_WARNING},
        [FIT_NO_CAPACITY] = {"reserves", STYLE_PLAIN},
    };
    bool is_peak = answer->fit == FIT_YES && question_lacks_capacity(log, &answer->question);
    enum fit fit = is_peak ? FIT_NO_CAPACITY : answer->fit;
    const char *words = fits[fit].words;
    text_add(out, "  ");
    text_styled(out, fits[fit].style, "%s  ", words);
    text_add(out, "%*s\t", (int)(strlen(fits[FIT_NO].words) - strlen(words)), "");
    append_conf(out, &answer->question.conf);
    if (answer->question.capacity != log->capacity)
        text_add(out, ", on {%s}%s", SIZE(answer->question.capacity), capacity_kind(log));
    text_add(out, "\n%16s", "");
    if (answer->margin != MARGIN_UNKNOWN && answer->margin < 0)
        text_add(out, "%s{%s} short; ", answer->may_lack_more ? "at least " : "",
                 SIZE((uint64_t)-answer->margin));
    else if (answer->margin != MARGIN_UNKNOWN)
        text_add(out, "{%s} to spare; ", SIZE((uint64_t)answer->margin));
    if (answer->peak.most && fit != FIT_UNCERTAIN) {
        text_add(out, "%s", fit == FIT_NO_CAPACITY ? "" : "reserves ");
        append_peak(out, answer->peak);
    }
    text_add(out, "%p\n", (const void *)&answer->reason);
}

/* Advises the first setting that fits, since the usual settings come best first. */
static void append_advice(struct text *out, const struct whatif *whatif)
{
    vec_each (answer, &whatif->answers) {
        struct question here = {answer->question.conf, whatif->log->capacity};
        if (!answer->is_advised)
            continue;
        if (question_is_as_recorded(whatif->log, &here))
            return; /* the other GPU is enough by itself */
        /* A call in the program overrides the variable. */
        if (whatif->log->cap.most != NO_LIMIT && here.conf.fraction > 0)
            continue;
        text_add(out, "Try");
        if (answer->question.capacity != here.capacity)
            text_add(out, ", on {%s}%s", SIZE(answer->question.capacity),
                     capacity_kind(whatif->log));
        text_add(out, ": export PYTORCH_CUDA_ALLOC_CONF='");
        conf_format(&out->plain, &here.conf);
        text_add(out, "'\n");
        return;
    }
}

static void append_smallest(struct text *out, const struct whatif *whatif)
{
    bool is_snapshot = whatif->log->is_snapshot;
    uint64_t floor = UNKNOWN;
    vec_each (smallest, &whatif->smallest) {
        if (smallest->capacity == UNKNOWN) {
            floor = min_u64(floor, smallest->floor);
            continue;
        }
        text_add(out, "The %s that fits with ",
                 is_snapshot ? "least room for PyTorch's allocator" : "smallest GPU");
        append_conf(out, &smallest->conf);
        text_add(out, ": {%s} (--capacity %" PRIu64 "M)\n", SIZE(smallest->capacity),
                 round_up_to(smallest->capacity, MIB) / MIB);
    }
    if (floor != UNKNOWN)
        text_add(out, "Even with no byte idle, %s at least {%s}.\n",
                 is_snapshot ? "PyTorch's allocator needs" : "the job needs a GPU of", SIZE(floor));
}

void whatif_print_text(const struct whatif *whatif)
{
    struct text out = {0};
    append_heading(&out, whatif);
    text_add(&out, "\n");
    vec_each (answer, &whatif->answers)
        append_answer(&out, whatif->log, answer);
    text_add(&out, "\n");
    append_advice(&out, whatif);
    append_smallest(&out, whatif);
    vec_each (note, &whatif->notes)
        text_note(&out, "%p", (void *)note);
    print_text(&out);
}
