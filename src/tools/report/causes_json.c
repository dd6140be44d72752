#include "tools/report/causes_json.h"

#include "tools/output/json_values.h"

static json_t *encode_sentences(const sentence_list *sentences)
{
    json_t *list = json_array();
    vec_each (sentence, sentences)
        json_array_append_new(list, json_string(*sentence));
    return list;
}

static json_t *encode_remarks(const remark_list *remarks)
{
    json_t *list = json_array();
    vec_each (remark, remarks) {
        json_t *object = json_object();
        set(object, "id", json_string(remark->id));
        set(object, "title", json_string(remark->title));
        set(object, "reason", text_or_null(remark->reason));
        json_array_append_new(list, object);
    }
    return list;
}

void json_set_diagnosis(json_t *object, const struct diagnosis *diagnosis, uint64_t now,
                        site_encoder *encode_sites, void *context)
{
    json_t *causes = json_array();
    vec_each (cause, &diagnosis->causes) {
        json_t *item = json_object();
        set(item, "id", json_string(cause->id));
        set(item, "title", json_string(cause->title));
        set(item, "confidence", json_string(confidence_name(cause->confidence)));
        set(item, "bytes", quantity(cause->bytes));
        set(item, "evidence", encode_sentences(&cause->evidence));
        set(item, "try", encode_sentences(&cause->advice));
        set(item, "runs_out_at_step", cause->last_step ? quantity(cause->last_step) : NULL);
        set(item, "sites", encode_sites(context, &cause->sites, now));
        json_array_append_new(causes, item);
    }
    set(object, "causes", causes);
    set(object, "figures_are_untrue", json_boolean(diagnosis->figures_are_untrue));
    set(object, "will_not_help", encode_sentences(&diagnosis->useless));
    set(object, "ruled_out", encode_remarks(&diagnosis->ruled_out));
    set(object, "not_judged", encode_remarks(&diagnosis->not_judged));
}

json_t *json_uses(const struct evidence *evidence)
{
    static const char *const keys[USES] = {"weights",     "gradients",   "optimizer_state",
                                           "activations", "temporaries", "other"};
    json_t *object = evidence ? json_object() : NULL;
    for (size_t use = 0; evidence && use < USES; use++)
        set(object, keys[use], quantity(evidence->uses[use]));
    return object;
}

static void add_row(json_t *rows, uint64_t first, uint64_t count, struct step_levels levels)
{
    json_t *row = json_object();
    set(row, "first", quantity(first));
    set(row, "count", quantity(count));
    set(row, "time", seconds(levels.start));
    set(row, "floor_bytes", quantity(levels.floor));
    set(row, "peak_bytes", quantity(levels.peak));
    json_array_append_new(rows, row);
}

json_t *json_steps(const struct evidence *evidence)
{
    static const char *const kinds[STEPS_KINDS] = {NULL, "loop", "training", "marked", "time"};
    const struct series *series = evidence ? main_series(evidence->series) : NULL;
    if (!series || !series->kind)
        return NULL;
    json_t *object = json_object(), *rows = json_array();
    for (size_t i = 0; i < series->stretches.count; i++)
        add_row(rows, i * series->stride + 1,
                min_u64(series->stride, series->count - i * series->stride),
                series->stretches.items[i]);
    add_row(rows, series->count + 1, 1, series->current);
    set(object, "kind", json_string(kinds[series->kind]));
    set(object, "count", quantity(series->count + 1));
    set(object, "rows", rows);
    return object;
}
