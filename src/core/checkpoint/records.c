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
    codec_extra(codec, RECORD_TOTALS);
}

static void code_sample(struct codec *codec, struct sample *sample, struct sample *previous)
{
    codec_delta(codec, &sample->time, previous->time);
    codec_delta(codec, &sample->allocated, previous->allocated);
    codec_delta(codec, &sample->reserved, previous->reserved);
    codec_delta(codec, &sample->stranded, previous->stranded);
    codec_delta(codec, &sample->largest_hole, previous->largest_hole);
    codec_extra(codec, RECORD_SAMPLE);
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
    codec_extra(codec, RECORD_COVERAGE);
}

static void code_host(struct codec *codec, struct host_state *host)
{
    codec_field(codec, host->resident);
    codec_field(codec, host->peak_resident);
    codec_field(codec, host->available);
    codec_field(codec, host->cgroup_used);
    codec_field(codec, host->cgroup_limit);
    codec_field(codec, host->cgroup_kills);
    codec_extra(codec, RECORD_HOST);
}

static void code_annotations(struct codec *codec, struct annotations *annotations)
{
    codec_field(codec, annotations->steps);
    codec_length(codec, &annotations->names, 3);
    vec_each (range, &annotations->names) {
        codec_text(codec, &range->name);
        codec_field(codec, range->times);
        codec_field(codec, range->peak_allocated);
        codec_extra(codec, RECORD_RANGE);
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

static void code_walk_state(struct codec *codec, uint8_t *state)
{
    uint64_t number = codec_value(codec, *state);
    *state = number < WALK_STATES ? number : WALK_NONE;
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
    struct codec extra = codec_extra(codec, RECORD_RUN);
    codec_field(&extra, model->walk.time);
    code_walk_state(&extra, &model->walk.state);
    code_walk_state(&extra, &model->walk.announced);
}

void code_peers(struct codec *codec, peer_list *peers)
{
    codec_length(codec, peers, 4);
    vec_each (peer, peers) {
        codec_field(codec, peer->pid);
        codec_optional(codec, &peer->rank);
        codec_field(codec, peer->bytes);
        codec_field(codec, peer->is_listed);
        codec_extra(codec, RECORD_PEER);
    }
}

void code_surroundings(struct codec *codec, struct model *model)
{
    codec_field(codec, model->lacks_steps);
    codec_field(codec, model->captures);
    codec_field(codec, model->host_kills);
    codec_field(codec, model->host_kill_time);
    code_peers(codec, &model->peers);
    codec_extra(codec, RECORD_SURROUNDINGS);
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
    struct codec extra = codec_extra(codec, RECORD_DEVICE);
    codec_field(&extra, device->asleep_bytes);
    codec_field(&extra, device->unmapped_bytes);
    codec_field(&extra, device->most_unmapped);
    codec_field(&extra, device->watermarks[WATERMARK_PEAK].totals.asleep);
    codec_field(&extra, device->newest_tensor);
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
    codec_extra(codec, RECORD_SITE);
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
        codec_extra(codec, RECORD_SEGMENT);
    }
    codec_field(codec, profile->step);
    codec_text(codec, &profile->ranges);
    codec_field(codec, profile->managed);
    codec_field(codec, profile->pinned_host);
    code_host(codec, &profile->host);
    codec_extra(codec, RECORD_PROFILE);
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
    struct codec extra = codec_extra(codec, RECORD_FAILURE);
    codec_field(&extra, failure->profile.totals.asleep);
    codec_optional(&extra, &failure->profile.rounding);
    codec_field(&extra, failure->label);
    codec_field(&extra, failure->module);
    code_walk_state(&extra, &failure->walk);
}

void code_region(struct codec *codec, struct region *region, struct block *previous)
{
    struct block *block = &region->block;
    codec_field(codec, block->role);
    codec_field(codec, block->flags);
    codec_field(codec, block->serial);
    block->device = codec_value(codec, block->device) % MAX_DEVICES;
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
    /* Blocks are most of a checkpoint, so one with no labels leaves even their zeros out. */
    if (!codec->extra_counts[RECORD_REGION])
        return;
    struct codec extra = codec_extra(codec, RECORD_REGION);
    codec_field(&extra, block->label);
    codec_field(&extra, block->module);
}
