#include "tools/html/step_list.h"

#include "core/model/evidence.h"
#include "tools/output/json_values.h"

void step_list_catch_up(struct step_list *list, const struct series *series)
{
    struct series *own = &list->own;
    uint64_t known = list->skipped + own->count;
    bool goes_on = series->kind == own->kind && series->count > known &&
                   series->count - known <= RECENT_STEPS &&
                   series_step(series, known + 1).start == own->current.start;
    if (!goes_on) {
        list->skipped = known = series->count <= RECENT_STEPS ? 0 : series->count;
        series_restart(own, series->kind, series_step(series, known + 1));
    }
    for (; known < series->count; known++) {
        own->current = series_step(series, known + 1);
        series_advance(own, series_step(series, known + 2), list->limit);
    }
}

struct step_columns {
    struct column firsts, starts, floors, peaks;
};

static void add_stretch(struct step_columns *columns, uint64_t first, struct step_levels levels)
{
    column_add(&columns->firsts, first);
    column_add(&columns->starts, levels.start);
    column_add(&columns->floors, levels.floor);
    column_add(&columns->peaks, levels.peak);
}

/* The model's stretches, up to one that begins where one of `list` does; then those of `list`. */
static void add_finished(struct step_columns *columns, const struct step_list *list,
                         const struct series *whole)
{
    const struct series *own = &list->own;
    bool agrees = own->kind == whole->kind && list->skipped + own->count == whole->count;
    uint64_t done = 0;
    vec_each (stretch, &whole->stretches) {
        if (agrees && done >= list->skipped && (done - list->skipped) % own->stride == 0)
            break;
        add_stretch(columns, done + 1, *stretch);
        done += whole->stride;
    }
    for (size_t i = 0; agrees && i < own->stretches.count; i++)
        if (list->skipped + i * own->stride >= done)
            add_stretch(columns, list->skipped + i * own->stride + 1, own->stretches.items[i]);
}

/* As the report calls them: where gradients are accumulated, they are not the optimizer's steps. */
static const char *pass_name(const struct steps *steps, const struct series *whole)
{
    struct evidence evidence = {.series[SERIES_OUTER] = *whole,
                                .updates = steps->updates,
                                .has_updates =
                                    !steps->last_backward || steps->updates.backward_pass};
    return evidence_pass_name(&evidence, false);
}

json_t *step_list_encode(struct step_list *list, const struct device *device, struct buffer *data)
{
    struct series series[SERIES_COUNT];
    struct step_columns columns = {0};
    steps_copy(series, &device->steps);
    const struct series *whole = &series[SERIES_OUTER];
    /* A short loop that runs no model is usually part of setting up. */
    bool is_loop = whole->kind == STEPS_LOOP && !whole->runs_model;
    json_t *object = whole->kind && !(is_loop && whole->count < 3) ? json_object() : NULL;
    if (object) {
        add_finished(&columns, list, whole);
        add_stretch(&columns, whole->count + 1, whole->current);
        set(object, "marked", json_boolean(whole->kind == STEPS_MARKED));
        set(object, "noun", json_string(is_loop ? "pass" : pass_name(&device->steps, whole)));
        set(object, "first", column_finish(&columns.firsts, data));
        set(object, "start", column_finish(&columns.starts, data));
        set(object, "floor", column_finish(&columns.floors, data));
        set(object, "peak", column_finish(&columns.peaks, data));
    }
    for (size_t i = 0; i < SERIES_COUNT; i++)
        vec_free(&series[i].stretches);
    vec_free(&list->own.stretches);
    return object;
}
