/* The JSON of `cutrace whatif`, whose fields docs/reference/json-fields.md lists. */
#include "core/report/coverage.h"
#include "tools/output/json_values.h"
#include "tools/whatif/whatif.h"

#include <stdio.h>

static json_t *conf_text(const struct conf *conf)
{
    AUTO_FREE struct buffer text = {0};
    conf_format(&text, conf);
    return json_string(buffer_string(&text));
}

static json_t *encode_answer(const struct request_log *log, const struct answer *answer)
{
    static const char *const names[] = {
        [FIT_UNCERTAIN] = "uncertain",  [FIT_YES] = "fits",
        [FIT_NO] = "does-not-fit",      [FIT_FURTHER] = "gets-further",
        [FIT_NO_CAPACITY] = "reserves",
    };
    bool is_definite = answer->fit == FIT_YES || answer->fit == FIT_NO;
    json_t *fits = is_definite ? json_boolean(answer->fit == FIT_YES) : json_null();
    json_t *margin = answer->margin == MARGIN_UNKNOWN ? json_null() : json_integer(answer->margin);
    uint64_t capacity = answer->question.capacity;
    json_t *result = json_pack(
        "{so so ss so so sb ss sb sb}", "conf", conf_text(&answer->question.conf), "capacity_bytes",
        quantity(capacity ? capacity : UNKNOWN), "answer", names[answer->fit], "fits", fits,
        "margin_bytes", margin, "may_lack_more", answer->may_lack_more, "reason",
        text_string(&answer->reason), "advised", answer->is_advised, "as_recorded",
        question_is_as_recorded(log, &answer->question));
    set(result, "left_after_request_bytes", quantity(answer->left));
    set(result, "peak_reserved_bytes", quantity(answer->peak.most ? answer->peak.most : UNKNOWN));
    set(result, "least_peak_reserved_bytes",
        quantity(answer->peak.most ? answer->peak.least : UNKNOWN));
    return result;
}

void whatif_print_json(const struct whatif *whatif)
{
    const struct request_log *log = whatif->log;
    const struct identity *identity = &whatif->trace->reader.identity;
    const struct coverage *coverage = &whatif->trace->model.coverage;
    json_t *document = json_pack(
        "{si so so so sb so so sb sb sb}", "version", 1, "pid", quantity(identity->pid), "rank",
        quantity(identity->rank), "device", quantity(is_gpu(log->device) ? log->device : UNKNOWN),
        "simulated", coverage_has(coverage, TROUBLE_SIMULATED), "recorded_conf",
        conf_text(&log->conf), "requested_bytes",
        quantity(log->failure ? failure_request(log->failure) : UNKNOWN), "rebuilt",
        request_log_is_usable(log), "wrapped", log->is_wrapped, "snapshot", log->is_snapshot);
    set(document, "started", date_or_null(identity->start_unix_ns));
    set(document, "loss", json_string(loss_name(trace_loss(whatif->trace))));
    const char *to_come = whatif->outlook->to_come;
    set(document, "to_come", to_come ? json_string(to_come) : json_null());
    json_t *results = set_list(document, "results"), *smallest = set_list(document, "smallest");
    vec_each (answer, &whatif->answers)
        json_array_append_new(results, encode_answer(log, answer));
    vec_each (entry, &whatif->smallest)
        json_array_append_new(smallest, json_pack("{so so so}", "conf", conf_text(&entry->conf),
                                                  "capacity_bytes", quantity(entry->capacity),
                                                  "at_least_bytes", quantity(entry->floor)));
    set(document, "notes", encode_texts(&whatif->notes));
    json_dumpf(document, stdout, 0);
    putchar('\n');
    json_decref(document);
}
