#include "core/model/profile.h"

#include "base/hash.h"

enum { PINNED_KEPT = 8 };

void site_merge(struct site *into, const struct site *site)
{
    into->bytes = (int64_t)((uint64_t)into->bytes + (uint64_t)site->bytes);
    if (!site->blocks)
        return;
    bool first = !into->blocks;
    into->smallest = first ? site->smallest : min_u64(into->smallest, site->smallest);
    into->oldest = first ? site->oldest : min_u64(into->oldest, site->oldest);
    into->largest = max_u64(into->largest, site->largest);
    into->newest = max_u64(into->newest, site->newest);
    into->blocks += site->blocks;
}

static struct site site_of(const struct block *block)
{
    bool folded = block->flags & BLOCK_FOLDED;
    uint64_t size = folded ? 0 : block->size;
    return (struct site){block->stack, (int64_t)block->size, folded ? block->count : 1, size, size,
                         block->born,  block->born};
}

static void add_site(site_list *sites, struct hash_table *positions, const struct site *site)
{
    uint64_t key = hash_step(0, site->stack), position = hash_get(positions, key);
    if (position) {
        site_merge(&sites->items[position - 1], site);
    } else {
        *vec_push(sites) = *site;
        hash_put(positions, key, sites->count);
    }
}

static int largest_first(const void *left, const void *right)
{
    const struct site *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes)
                                : compare_u64(a->stack, b->stack);
}

void sites_normalize(site_list *sites)
{
    CLEANUP(hash_clear) struct hash_table positions = {0};
    size_t count = sites->count;
    sites->count = 0;
    for (size_t i = 0; i < count; i++) {
        struct site site = sites->items[i];
        add_site(sites, &positions, &site);
    }
    vec_sort(sites, largest_first);
}

/* `total` is what the sites must sum to, or UNKNOWN to take pending blocks in as well. */
static void sum_sites(site_list *sites, const struct block *blocks, size_t count, uint64_t total)
{
    CLEANUP(hash_clear) struct hash_table positions = {0};
    uint64_t missing = total;
    for (size_t i = 0; i < count; i++) {
        if (blocks[i].role == ROLE_PENDING && total != UNKNOWN)
            continue;
        struct site site = site_of(&blocks[i]);
        add_site(sites, &positions, &site);
        missing -= blocks[i].size;
    }
    if (missing && total != UNKNOWN)
        add_site(sites, &positions, &(struct site){.bytes = (int64_t)missing});
    vec_sort(sites, largest_first);
}

struct candidate {
    const struct block *segment;
    uint64_t stranded;
    size_t first, count; /* its tensors */
};

static int most_stranded_first(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return a->stranded != b->stranded ? compare_u64(b->stranded, a->stranded)
                                      : compare_u64(a->segment->address, b->segment->address);
}

static struct candidate measure(const struct layout *layout, const struct block *segment,
                                size_t first)
{
    struct region use = {.block = *segment};
    uint64_t end = segment->address + segment->size;
    size_t last = first;
    for (; last < layout->tensors.count && layout->tensors.items[last].address < end; last++) {
        const struct block *block = &layout->tensors.items[last];
        *(block->role == ROLE_PENDING ? &use.pending : &use.live) +=
            min_u64(end, block->address + block->size) - max_u64(segment->address, block->address);
    }
    return (struct candidate){segment, segment_stranded(&use), first, last - first};
}

static void find_pinned(struct profile *profile, const struct layout *layout)
{
    AUTO_FREE VEC(struct candidate) candidates = {0};
    size_t tensor = 0;
    vec_each (segment, &layout->segments) {
        tensor = layout_skip_to(layout, tensor, segment->address);
        struct candidate candidate = measure(layout, segment, tensor);
        if (candidate.stranded)
            *vec_push(&candidates) = candidate;
    }
    vec_sort(&candidates, most_stranded_first);
    profile->pinned_count = candidates.count;
    candidates.count = min_u64(candidates.count, PINNED_KEPT);
    vec_each (candidate, &candidates) {
        /* Another allocator's pages are plain segments to PyTorch. */
        unsigned own_page = BLOCK_PAGE | BLOCK_TORCH;
        struct pinned_segment pinned = {.address = candidate->segment->address,
                                        .size = candidate->segment->size,
                                        .stranded = candidate->stranded,
                                        .is_page =
                                            (candidate->segment->flags & own_page) == own_page};
        sum_sites(&pinned.sites, layout->tensors.items + candidate->first, candidate->count,
                  UNKNOWN);
        *vec_push(&profile->pinned) = pinned;
    }
}

static uint64_t held_by(const struct device *device)
{
    return device ? device_totals(device).reserved : 0;
}

static void take_context(struct profile *profile, const struct model *model)
{
    profile->step = model->annotations.steps;
    profile->ranges = annotations_open_ranges(&model->annotations);
    profile->managed = held_by(model->devices[DEVICE_MANAGED]);
    profile->pinned_host = held_by(model->devices[DEVICE_PINNED_HOST]);
    profile->host = model->host;
}

void profile_take(struct profile *profile, const struct model *model, const struct device *device,
                  const struct watermark *watermark)
{
    CLEANUP(layout_free) struct layout layout = {0};
    layout_gather(&layout, model, device, watermark);
    *profile = (struct profile){.device = device->index,
                                .has_tensors = device->has_tensors,
                                .time = watermark ? watermark->time : model->time,
                                .totals = watermark ? watermark->totals : device_totals(device),
                                .largest_hole = UNKNOWN,
                                .coverage = model->coverage};
    if (!watermark) {
        take_context(profile, model);
        profile->rounding = layout_rounding(&layout, model);
    }
    const block_list *held = device->has_tensors ? &layout.tensors : &layout.direct;
    sum_sites(&profile->sites, held->items, held->count, profile->totals.allocated);
    if (device->has_tensors)
        sum_sites(&profile->other_sites, layout.direct.items, layout.direct.count,
                  profile->totals.other);
    bool folded = false;
    vec_each (block, &layout.tensors)
        folded |= block->flags & BLOCK_FOLDED;
    if (profile->totals.stranded != UNKNOWN && !folded) {
        profile->largest_hole = layout_largest_hole(&layout);
        find_pinned(profile, &layout);
    }
}

void profile_free(struct profile *profile)
{
    vec_free(&profile->sites);
    vec_free(&profile->other_sites);
    vec_each (pinned, &profile->pinned)
        vec_free(&pinned->sites);
    vec_free(&profile->pinned);
    free(profile->ranges);
    profile->ranges = NULL;
}
