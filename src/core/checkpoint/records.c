#include "core/checkpoint/records.h"

static void code_device_index(struct codec *codec, uint16_t *index)
{
    *index = (uint16_t)(codec_value(codec, *index) % MAX_DEVICES);
}

static void code_totals(struct codec *codec, struct totals *totals)
{
    codec_field(codec, totals->allocated);
    codec_field(codec, totals->reserved);
    codec_optional(codec, &totals->stranded);
    codec_field(codec, totals->pending);
    codec_field(codec, totals->other);
    codec_field(codec, totals->other_idle);
}

static void code_sample(struct codec *codec, struct sample *sample, struct sample *previous)
{
    codec_delta(codec, &sample->time, previous->time);
    codec_delta(codec, &sample->allocated, previous->allocated);
    codec_delta(codec, &sample->reserved, previous->reserved);
    codec_delta(codec, &sample->stranded, previous->stranded);
    codec_delta(codec, &sample->largest_hole, previous->largest_hole);
    *previous = *sample;
}

static void code_coverage(struct codec *codec, struct coverage *coverage)
{
    codec_field(codec, coverage->events);
    codec_field(codec, coverage->lost);
    codec_field(codec, coverage->mismatches);
    codec_field(codec, coverage->recovered);
    codec_field(codec, coverage->troubles);
    codec_field(codec, coverage->saw_driver);
    codec_field(codec, coverage->saw_tensors);
    codec_field(codec, coverage->saw_native);
    codec_field(codec, coverage->saw_python);
}

static void code_host(struct codec *codec, struct host_state *host)
{
    codec_field(codec, host->resident);
    codec_field(codec, host->peak_resident);
    codec_field(codec, host->available);
    codec_field(codec, host->cgroup_used);
    codec_field(codec, host->cgroup_limit);
    codec_field(codec, host->cgroup_kills);
}

static void code_annotations(struct codec *codec, struct annotations *annotations)
{
    codec_field(codec, annotations->steps);
    codec_length(codec, &annotations->names, 3);
    vec_each (range, &annotations->names) {
        codec_text(codec, &range->name);
        codec_field(codec, range->times);
        codec_field(codec, range->peak_allocated);
    }
    codec_length(codec, &annotations->open, 3);
    vec_each (range, &annotations->open) {
        codec_field(codec, range->owner);
        codec_field(codec, range->depth);
        codec_field(codec, range->index);
        if (range->index >= annotations->names.count || annotations->open.count > MAX_OPEN_RANGES)
            codec->in.failed = true;
    }
}

void code_run(struct codec *codec, struct model *model)
{
    struct sample previous = {0};
    codec_field(codec, model->time);
    codec_field(codec, model->exited);
    code_coverage(codec, &model->coverage);
    model->interval_width = max_u64(1, codec_value(codec, model->interval_width));
    codec_field(codec, model->failure_count);
    codec_length(codec, &model->failure_points, 6);
    vec_each (point, &model->failure_points) {
        code_device_index(codec, &point->device);
        code_sample(codec, &point->sample, &previous);
    }
    codec_field(codec, model->allocations_since_failure);
    code_host(codec, &model->host);
    code_annotations(codec, &model->annotations);
}

void code_device(struct codec *codec, struct device *device)
{
    struct sample previous = {0};
    codec_field(codec, device->has_tensors);
    codec_field(codec, device->tensor_bytes);
    codec_field(codec, device->pending_bytes);
    codec_field(codec, device->segment_bytes);
    codec_field(codec, device->fresh_bytes);
    codec_field(codec, device->direct_bytes);
    codec_field(codec, device->pool_idle_bytes);
    codec_delta(codec, &device->allocated_gap, 0);
    codec_delta(codec, &device->reserved_gap, 0);
    codec_field(codec, device->peak_reserved);
    codec_field(codec, device->changed);
    codec_field(codec, device->watermarks[WATERMARK_PEAK].time);
    code_totals(codec, &device->watermarks[WATERMARK_PEAK].totals);
    codec_length(codec, &device->intervals, SAMPLES * 5);
    vec_each (interval, &device->intervals)
        for (size_t i = 0; i < SAMPLES; i++)
            code_sample(codec, &interval->samples[i], &previous);
    if (!codec_goes_on(codec))
        return;
    codec_field(codec, device->asleep_bytes);
    codec_field(codec, device->unmapped_bytes);
    codec_field(codec, device->most_unmapped);
    codec_field(codec, device->watermarks[WATERMARK_PEAK].totals.asleep);
}

void code_site(struct codec *codec, struct site *site)
{
    codec_field(codec, site->stack);
    codec_delta(codec, (uint64_t *)&site->bytes, 0);
    codec_field(codec, site->blocks);
    codec_field(codec, site->smallest);
    codec_field(codec, site->largest);
    codec_field(codec, site->oldest);
    codec_delta(codec, &site->newest, site->oldest);
}

void code_sites(struct codec *codec, site_list *sites)
{
    codec_length(codec, sites, 7);
    vec_each (site, sites)
        code_site(codec, site);
}

static void code_profile(struct codec *codec, struct profile *profile)
{
    code_device_index(codec, &profile->device);
    codec_field(codec, profile->has_tensors);
    codec_field(codec, profile->time);
    code_totals(codec, &profile->totals);
    codec_optional(codec, &profile->largest_hole);
    code_coverage(codec, &profile->coverage);
    code_sites(codec, &profile->sites);
    code_sites(codec, &profile->other_sites);
    codec_field(codec, profile->pinned_count);
    codec_length(codec, &profile->pinned, 5);
    vec_each (pinned, &profile->pinned) {
        codec_field(codec, pinned->address);
        codec_field(codec, pinned->size);
        codec_field(codec, pinned->stranded);
        codec_field(codec, pinned->is_page);
        code_sites(codec, &pinned->sites);
    }
    codec_field(codec, profile->step);
    codec_text(codec, &profile->ranges);
    codec_field(codec, profile->managed);
    codec_field(codec, profile->pinned_host);
    code_host(codec, &profile->host);
}

void code_failure(struct codec *codec, struct failure *failure)
{
    codec_field(codec, failure->ordinal);
    failure->attempt = known_attempt(codec_value(codec, failure->attempt));
    codec_field(codec, failure->requested);
    codec_field(codec, failure->stack);
    codec_field(codec, failure->thread);
    codec_field(codec, failure->flags);
    codec_optional(codec, &failure->capacity);
    codec_optional(codec, &failure->free);
    codec_optional(codec, &failure->this_process);
    codec_optional(codec, &failure->other_processes);
    codec_field(codec, failure->deadline);
    code_profile(codec, &failure->profile);
    if (!codec_goes_on(codec)) {
        failure->profile.rounding = UNKNOWN;
        return;
    }
    codec_field(codec, failure->profile.totals.asleep);
    codec_optional(codec, &failure->profile.rounding);
}

void code_region(struct codec *codec, struct region *region, struct block *previous)
{
    struct block *block = &region->block;
    codec_field(codec, block->role);
    codec_field(codec, block->flags);
    codec_field(codec, block->serial);
    code_device_index(codec, &block->device);
    codec_delta(codec, &block->address, previous->address + previous->size);
    codec_field(codec, block->size);
    codec_field(codec, block->stack);
    codec_delta(codec, &block->born, previous->born);
    codec_delta(codec, &block->link, previous->link);
    if (block->role != ROLE_TENSOR)
        codec_field(codec, region->stream);
    if (block->role == ROLE_POOL || block->role == ROLE_DIRECT)
        codec_field(codec, region->live);
    *previous = *block;
}
