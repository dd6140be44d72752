#include "tools/html/process.h"

#include "core/analysis/summary.h"
#include "core/report/coverage.h"
#include "core/report/report.h"
#include "tools/html/survey.h"
#include "tools/html/verdict.h"
#include "tools/output/json_values.h"
#include "tools/symbols/native_lines.h"

static json_t *encode_devices(struct survey *survey, const struct trace *trace, struct buffer *data)
{
    json_t *list = json_array();
    devices_each (device, &trace->model) {
        const struct device_facts *facts = &trace->catalog.devices[device->index];
        json_t *object = json_object();
        set(object, "index", quantity(device->index));
        set(object, "label", json_string(device_name(device->index).text));
        set(object, "name", text_or_null(facts->name));
        set(object, "capacity", facts->name ? quantity(facts->capacity) : NULL);
        set(object, "hasTensors", json_boolean(device->has_tensors));
        track_encode(survey->tracks[device->index], object, &survey->names, data);
        set(object, "steps", step_list_encode(&survey->tracks[device->index]->steps, device, data));
        free(survey->tracks[device->index]);
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *encode_notes(const struct trace *trace)
{
    struct buffer text = {0};
    append_caveats(&text, &trace->model.coverage, "");
    if (trace->damage)
        buffer_printf(&text, "Incomplete: %s.\n", trace->damage);
    json_t *notes = json_string(buffer_string(&text));
    vec_free(&text);
    return notes;
}

void process_append(struct buffer *out, const char *id, struct trace *trace, uint64_t allowance,
                    const struct moment *moment)
{
    const struct model *model = &trace->model;
    const struct device *principal = principal_device(model);
    struct survey survey;
    struct buffer data = {0};
    json_t *root = json_object();
    survey_take(&survey, trace, allowance,
                moment && moment->kind == AT_TIME ? moment->time : UNKNOWN);
    native_lines_attach(&trace->catalog); /* now that it has the frames of the whole ring */
    set(root, "duration", quantity(model->time));
    set(root, "detailedFrom", quantity(trace_earliest(trace)));
    set(root, "events", quantity(model->coverage.events));
    set(root, "failures", quantity(model->failure_count));
    set(root, "simulated", json_boolean(coverage_has(&model->coverage, TROUBLE_SIMULATED)));
    set(root, "isIncomplete", json_boolean(trace_loss(trace)));
    set(root, "peakMayBeLow", json_boolean(loss_may_hide_peak(trace_loss(trace))));
    set(root, "isSnapshot", json_boolean(coverage_has(&model->coverage, TROUBLE_SNAPSHOT)));
    set(root, "sawDriver", json_boolean(model->coverage.saw_driver));
    set(root, "thinned", json_boolean(survey.thinned));
    set(root, "principalDevice", principal ? quantity(principal->index) : NULL);
    set(root, "notes", encode_notes(trace));
    set(root, "verdict", page_verdict(trace, &survey.names));
    set(root, "devices", encode_devices(&survey, trace, &data));
    set(root, "names", names_encode(&survey.names, &data, allowance / 5));
    pack_append(out, id, root, &data);
    names_free(&survey.names);
    vec_free(&data);
}
