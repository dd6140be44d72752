#include "tools/whatif/whatif.h"

#include "core/report/coverage.h"
#include "tools/output/json_values.h"

#include <stdio.h>

static json_t *conf_text(const struct conf *conf)
{
    struct buffer text = {0};
    conf_format(&text, conf);
    json_t *string = json_string(buffer_string(&text));
    vec_free(&text);
    return string;
}

static json_t *encode_verdict(const struct script *script, const struct verdict *verdict)
{
    json_t *fits = verdict->answer == ANSWER_UNCERTAIN
                       ? json_null()
                       : json_boolean(verdict->answer == ANSWER_FITS);
    json_t *margin =
        verdict->margin == MARGIN_UNKNOWN ? json_null() : json_integer(verdict->margin);
    uint64_t capacity = verdict->question.capacity;
    return json_pack("{so so so so ss% sb sb}", "conf", conf_text(&verdict->question.conf),
                     "capacity_bytes", quantity(capacity ? capacity : UNKNOWN), "fits", fits,
                     "margin_bytes", margin, "reason", verdict->reason.items, verdict->reason.count,
                     "advised", verdict->is_advised, "as_recorded",
                     question_is_as_recorded(script, &verdict->question));
}

static void add_lists(json_t *document, const struct findings *findings)
{
    json_t *results = json_array(), *smallest = json_array(), *notes = json_array();
    vec_each (verdict, &findings->verdicts)
        json_array_append_new(results, encode_verdict(findings->script, verdict));
    vec_each (entry, &findings->smallest)
        json_array_append_new(smallest, json_pack("{so so}", "conf", conf_text(&entry->conf),
                                                  "capacity_bytes", quantity(entry->capacity)));
    vec_each (caveat, &findings->caveats)
        json_array_append_new(notes, json_string(*caveat));
    json_object_set_new(document, "results", results);
    json_object_set_new(document, "smallest", smallest);
    json_object_set_new(document, "notes", notes);
}

void whatif_print_json(const struct findings *findings)
{
    const struct script *script = findings->script;
    const struct identity *identity = &findings->trace->reader.identity;
    const struct coverage *coverage = &findings->trace->model.coverage;
    json_t *document = json_pack(
        "{si so so so sb so so sb sb sb}", "version", 1, "pid", quantity(identity->pid), "rank",
        quantity(identity->rank), "device",
        quantity(is_gpu(script->device) ? script->device : UNKNOWN), "simulated",
        coverage_has(coverage, TROUBLE_SIMULATED), "recorded_conf", conf_text(&script->conf),
        "requested_bytes", quantity(script->failure ? failure_request(script->failure) : UNKNOWN),
        "rebuilt", script_is_playable(script), "wrapped", script->is_wrapped, "snapshot",
        script->is_snapshot);
    set(document, "started", date_or_null(identity->start_unix_ns));
    set(document, "loss", json_string(loss_name(trace_loss(findings->trace))));
    add_lists(document, findings);
    json_dumpf(document, stdout, 0);
    putchar('\n');
    json_decref(document);
}
