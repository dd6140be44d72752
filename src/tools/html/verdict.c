#include "tools/html/verdict.h"

#include "core/analysis/balance.h"
#include "core/stacks/naming.h"
#include "tools/output/json_values.h"
#include "tools/report/causes_json.h"
#include "tools/report/findings.h"
#include "tools/report/process_text.h"
#include "tools/whatif/advice.h"

static json_t *take_text(struct buffer *text)
{
    json_t *string = json_string(buffer_string(text));
    vec_free(text);
    return string;
}

static json_t *encode_balance(const struct failure *failure)
{
    struct balance balance = balance_of(failure);
    json_t *object = json_object();
    set(object, "allocated", quantity(balance.allocated));
    set(object, "idle", quantity(balance.idle));
    set(object, "stranded", quantity(failure->profile.totals.stranded));
    set(object, "other", quantity(balance.traced_other));
    set(object, "rounding", quantity(balance.rounding));
    set(object, "untraced", quantity(balance.untraced));
    set(object, "otherProcesses", quantity(balance.other_processes));
    set(object, "free", quantity(balance.free));
    set(object, "capacity", quantity(balance.capacity));
    set(object, "remainder", balance.has_remainder ? json_integer(balance.remainder) : NULL);
    return object;
}

/* The lines of a cause's largest sites, for the page to link to. */
static json_t *encode_lines(void *context, const site_list *sites, uint64_t now)
{
    enum { SITES_LINKED = 16 };
    json_t *list = json_array();
    (void)now;
    for (size_t i = 0; i < sites->count && i < SITES_LINKED; i++) {
        uint32_t line = names_line(context, sites->items[i].stack);
        if (line)
            json_array_append_new(list, names_line_text(context, line));
    }
    return list;
}

static json_t *encode_replay(struct trace *trace)
{
    struct advice advice;
    json_t *object = json_object(), *settings = json_array();
    advice_seek(&advice, trace, ADVICE_EVENTS);
    vec_each (setting, &advice.settings)
        json_array_append_new(settings,
                              json_pack("{s:s,s:o}", "conf", buffer_string(&setting->conf),
                                        "margin", quantity(setting->margin)));
    set(object, "settings", settings);
    set(object, "noneFits", json_boolean(advice.kind == ADVICE_DOES_NOT_FIT));
    set(object, "reason", json_string(buffer_string(&advice.reason)));
    advice_free(&advice);
    return object;
}

static void set_causes(json_t *object, struct trace *trace, struct names *names)
{
    const struct failure *failure = trace->model.last_failure;
    struct diagnosis diagnosis;
    diagnose_failure(&diagnosis, &trace->reader.identity, &trace->catalog, failure);
    json_set_diagnosis(object, &diagnosis, failure->profile.time, encode_lines, names);
    set(object, "uses", json_uses(failure->evidence));
    if (diagnosis_find(&diagnosis, "fragmentation"))
        set(object, "replay", encode_replay(trace));
    diagnosis_free(&diagnosis);
}

static json_t *encode_failure(struct trace *trace, struct names *names)
{
    const struct failure *failure = trace->model.last_failure;
    if (!failure)
        return NULL;
    struct buffer site = {0};
    json_t *object = json_object();
    bool on_gpu = is_gpu(failure->profile.device);
    append_site_name(&site, &trace->catalog, failure->stack);
    names_use(names, failure->stack, UINT64_MAX);
    set(object, "isFinal",
        json_boolean(on_gpu && (failure->flags & (FLAG_TORCH | FLAG_TENSOR) ||
                                failure->attempt != ATTEMPT_ALLOCATION)));
    set(object, "device", quantity(failure->profile.device));
    set(object, "time", quantity(failure->profile.time));
    set(object, "attempt", quantity(failure->attempt));
    set(object, "requested", quantity(failure_request(failure)));
    set(object, "site", take_text(&site));
    set(object, "stack", quantity(failure->stack));
    set(object, "balance", on_gpu ? encode_balance(failure) : NULL);
    set_causes(object, trace, names);
    return object;
}

static json_t *encode_run(const struct trace *trace, const struct findings *findings,
                          struct names *names)
{
    json_t *object = json_object();
    json_set_diagnosis(object, &findings->diagnosis, trace->model.time, encode_lines, names);
    set(object, "uses", json_uses(findings->evidence));
    if (findings->device) {
        set(object, "room", quantity(device_room(&trace->model, findings->device)));
        set(object, "peakReserved", quantity(findings->device->peak_reserved));
    }
    return object;
}

/* Without the replay, which the verdict has already run. */
static json_t *encode_text(struct trace *trace)
{
    struct buffer text = {0}, problem = {0};
    process_text(&text, trace, NULL, false, &problem);
    vec_free(&problem);
    return take_text(&text);
}

json_t *page_verdict(struct trace *trace, struct names *names)
{
    struct findings findings;
    json_t *object = json_object();
    findings_gather(&findings, trace);
    set(object, "run", encode_run(trace, &findings, names));
    set(object, "text", encode_text(trace));
    findings_free(&findings);
    set(object, "failure", encode_failure(trace, names));
    return object;
}
