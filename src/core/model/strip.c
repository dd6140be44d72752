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
