#include "core/model/strip.h"

#include "core/model/evidence.h"

static void strip_failure(struct failure *failure)
{
    if (!failure)
        return;
    vec_each (pinned, &failure->profile.pinned)
        vec_free(&pinned->sites);
    vec_free(&failure->profile.pinned);
    evidence_free(failure->evidence);
    failure->evidence = NULL;
}

void strip_blocks(struct model *model)
{
    for (size_t i = 0; i < TABLES; i++)
        ordmap_clear((struct ordmap *)model_table(model, i));
    ordmap_clear(&model->undos);
    devices_each (device, model) {
        device->allocated_gap += device->tensor_bytes;
        device->reserved_gap += device->segment_bytes;
        device->tensor_bytes = device->folded_tensor_bytes = 0;
        device->segment_bytes = device->fresh_bytes = device->stranded_bytes = 0;
        device->watermarks[WATERMARK_PEAK].freed_since.count = 0;
        device->watermarks[WATERMARK_PEAK].totals.stranded = UNKNOWN;
        steps_free(&device->steps);
    }
    model->lacks_steps = true;
    strip_failure(model->first_failure);
    strip_failure(model->last_failure);
    open_failures_each (failure, model)
        strip_failure(failure);
}

void strip_history(struct model *model)
{
    devices_each (device, model)
        device->intervals.count = 0;
    annotations_free(&model->annotations);
}

void strip_notes(struct model *model)
{
    vec_each (note, &model->catalog->notes) {
        free(note->key);
        free(note->value);
    }
    model->catalog->notes.count = 0;
}

static size_t separator_length(const char *at)
{
    return starts_with(at, " > ") ? strlen(" > ") : starts_with(at, "; ") ? strlen("; ") : 0;
}

/* A failure has its open ranges as one text. A name may hold a separator too, so the text is
 * divided by the model's list of names. */
static void rename_open_ranges(const struct model *model, struct failure *failure,
                               range_renamer *rename, void *context)
{
    if (!failure || !failure->profile.ranges)
        return;
    struct buffer renamed = {0};
    for (const char *at = failure->profile.ranges; *at;) {
        const char *longest = NULL;
        vec_each (range, &model->annotations.names) {
            size_t length = strlen(range->name);
            if (starts_with(at, range->name) && (!at[length] || separator_length(at + length)) &&
                (!longest || length > strlen(longest)))
                longest = range->name;
        }
        longest = longest ? longest : at;
        rename(context, &renamed, longest);
        at += strlen(longest);
        buffer_append(&renamed, at, separator_length(at));
        at += separator_length(at);
    }
    free(failure->profile.ranges);
    failure->profile.ranges = (char *)buffer_string(&renamed);
}

void model_rename(struct model *model, struct catalog *catalog, range_renamer *rename,
                  void *context)
{
    model->catalog = catalog;
    if (!rename)
        return;
    rename_open_ranges(model, model->first_failure, rename, context);
    if (model->last_failure != model->first_failure)
        rename_open_ranges(model, model->last_failure, rename, context);
    open_failures_each (failure, model)
        rename_open_ranges(model, failure, rename, context);
    vec_each (range, &model->annotations.names) {
        struct buffer renamed = {0};
        rename(context, &renamed, range->name);
        free(range->name);
        range->name = (char *)buffer_string(&renamed);
    }
}
