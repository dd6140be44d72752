#include "tools/html/process.h"

#include "tools/html/survey.h"
#include "tools/output/json_values.h"
#include "tools/report/json.h"
#include "tools/symbols/native_lines.h"

static json_t *encode_devices(struct survey *survey, const struct trace *trace, struct buffer *data)
{
    json_t *list = json_array();
    devices_each (device, &trace->model) {
        const struct device_facts *facts = &trace->catalog.devices[device->index];
        json_t *object = json_object();
        set(object, "index", quantity(device->index));
        set(object, "memory", json_string(memory_kind(device->index)));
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

/* The verdict at the top of the page is drawn from `report`, which is the public JSON. */
static void set_report(json_t *root, struct trace *trace, struct names *names)
{
    struct process_report report;
    struct buffer problem = {0};
    struct text text = {0};
    process_report_build(&report, trace, NULL, WITH_REPLAY, &problem);
    ASSERT(!problem.count);
    text_process(&text, &report);
    set(root, "report", json_process(&report, true));
    set(root, "text", json_string(text_string(&text)));
    set(root, "replay", report.replay.count ? json_section(report.replay.items) : NULL);
    if (report.oom.failure) {
        names_use(names, report.oom.failure->stack, UINT64_MAX);
        set(root, "failedStack", quantity(report.oom.failure->stack));
    }
    text_free(&text);
    process_report_free(&report);
}

void process_append(struct buffer *out, const char *id, struct trace *trace, uint64_t allowance,
                    const struct moment *moment)
{
    struct survey survey;
    struct buffer data = {0};
    json_t *root = json_object();
    survey_take(&survey, trace, allowance,
                moment && moment->kind == AT_TIME ? moment->time : UNKNOWN);
    native_lines_attach(&trace->catalog); /* now that it has the frames of the whole ring */
    set(root, "duration", quantity(trace->model.time));
    set(root, "detailedFrom", quantity(trace_earliest(trace)));
    set(root, "thinned", json_boolean(survey.thinned));
    set_report(root, trace, &survey.names);
    set(root, "devices", encode_devices(&survey, trace, &data));
    set(root, "names", names_encode(&survey.names, &data, allowance / 5));
    pack_append(out, id, root, &data);
    names_free(&survey.names);
    vec_free(&data);
}
