#include "tools/diff/process.h"

static void compare_device(struct process_change *change, const struct file_pairs *files,
                           const struct device *before, const struct device *after)
{
    ASSERT(before || after);
    const struct catalog *catalogs[SIDES];
    const site_list *sites[SIDES], *other_sites[SIDES];
    struct profile peaks[SIDES] = {0};
    struct device_change device = {.devices = {before, after},
                                   .index = after ? after->index : before->index};
    bool has_tensors[SIDES], knows_other = true;
    for (enum side side = BEFORE; side < SIDES; side++) {
        const struct model *model = &change->traces[side].model;
        const struct device *own = device.devices[side], *other = device.devices[other_side(side)];
        if (own)
            profile_take(&peaks[side], model, own, &own->watermarks[WATERMARK_PEAK]);
        device.peak[side] = peaks[side].totals.allocated;
        device.peak_reserved[side] = own ? own->peak_reserved : 0;
        catalogs[side] = model->catalog;
        sites[side] = &peaks[side].sites;
        other_sites[side] = &peaks[side].other_sites;
        /* A device that a run never touched is empty, unless the layer that shows it was off. */
        has_tensors[side] =
            own ? own->has_tensors
                : other->has_tensors || coverage_has(&model->coverage, TROUBLE_DRIVER_OFF);
        knows_other &=
            has_tensors[side] && model->coverage.saw_driver && !is_snapshot(&change->traces[side]);
    }
    device.is_comparable = has_tensors[BEFORE] == has_tensors[AFTER];
    device.sites = sites_compare(files, catalogs, sites);
    if (knows_other)
        device.other_sites = sites_compare(files, catalogs, other_sites);
    for (enum side side = BEFORE; side < SIDES; side++) {
        device.other[side] = knows_other ? peaks[side].totals.other : UNKNOWN;
        profile_free(&peaks[side]);
    }
    *vec_push(&change->devices) = device;
}

/* The next GPU from `*index` on that only `own` used, or NULL. */
static const struct device *next_unshared(const struct model *own, const struct model *other,
                                          size_t *index)
{
    for (; is_gpu(*index); ++*index)
        if (own->devices[*index] && !other->devices[*index])
            return own->devices[(*index)++];
    return NULL;
}

static int by_index(const void *left, const void *right)
{
    const struct device_change *a = left, *b = right;
    return compare_u64(a->index, b->index);
}

/* GPUs pair by index, and those left over in order: a job may be given another card. */
static void compare_devices(struct process_change *change, const struct file_pairs *files)
{
    const struct model *before = &change->traces[BEFORE].model;
    const struct model *after = &change->traces[AFTER].model;
    for (size_t i = 0; i < MAX_DEVICES; i++) {
        const struct device *old = before->devices[i], *new = after->devices[i];
        if (is_gpu(i) ? old && new : old || new)
            compare_device(change, files, old, new);
    }
    for (size_t i = 0, j = 0;;) {
        const struct device *old = next_unshared(before, after, &i);
        const struct device *new = next_unshared(after, before, &j);
        if (!old && !new)
            break;
        compare_device(change, files, old, new);
    }
    vec_sort(&change->devices, by_index);
}

void process_compare(struct process_change *change)
{
    const struct catalog *catalogs[SIDES] = {&change->traces[BEFORE].catalog,
                                             &change->traces[AFTER].catalog};
    CLEANUP(files_free) struct file_pairs files;
    stacks_normalize(change->traces);
    files_pair(&files, catalogs);
    compare_devices(change, &files);
    change->setup = setup_compare(change->traces);
}

void process_change_free(struct process_change *change)
{
    vec_each (device, &change->devices) {
        changes_free(&device->sites);
        changes_free(&device->other_sites);
    }
    vec_free(&change->devices);
    setup_free(&change->setup);
    for (enum side side = BEFORE; side < SIDES; side++)
        trace_close(&change->traces[side]);
}
