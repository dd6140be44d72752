/* Why the idle memory in PyTorch's segments could not serve a request. */
#include "core/model/evidence.h"

#include "core/pytorch/release.h"

struct stream_cache {
    uint64_t stream, stranded, largest_hole;
};

struct run_study {
    uint64_t used, largest_hole, touched;
};

/* Takes the tensors from `*tensor` on that lie in `run`. */
static struct run_study study_run(const struct layout *layout, struct block run,
                                  uint64_t large_page, size_t *tensor)
{
    struct run_study study = {0};
    uint64_t page = run.size <= SMALL_PAGE ? SMALL_PAGE : large_page;
    uint64_t at = run.address, end = run.address + run.size, pages_end = 0;
    for (*tensor = layout_skip_to(layout, *tensor, at);
         *tensor < layout->tensors.count && layout->tensors.items[*tensor].address < end;
         ++*tensor) {
        const struct block *block = &layout->tensors.items[*tensor];
        uint64_t start = max_u64(block->address, at);
        study.largest_hole = max_u64(study.largest_hole, start - at);
        at = min_u64(block->address + block->size, end);
        study.used += at - start;
        uint64_t first = max_u64((start - run.address) / page, pages_end);
        pages_end = (at - run.address + page - 1) / page;
        study.touched += (pages_end - first) * page;
    }
    study.largest_hole = max_u64(study.largest_hole, end - at);
    study.touched = min_u64(study.touched, run.size);
    return study;
}

static void add_share(site_list *sites, const struct block *block, uint64_t bytes)
{
    *vec_push(sites) = (struct site){block->stack, (int64_t)bytes, 1,          block->size,
                                     block->size,  block->born,    block->born};
}

static void keep_largest(site_list *sites)
{
    sites_normalize(sites);
    sites->count = min_u64(sites->count, GIANTS_KEPT);
}

void evidence_study_cache(struct evidence *evidence, const struct model *model,
                          const struct layout *layout, uint64_t requested)
{
    struct ordmap caches = {.item_size = sizeof(struct stream_cache)};
    uint64_t large_page = release_recorded_conf(model->catalog).large_segment;
    for (size_t segment = 0, tensor = 0; segment < layout->segments.count;) {
        struct block run = layout_next_run(layout, &segment);
        size_t first = layout_skip_to(layout, tensor, run.address);
        struct run_study study = study_run(layout, run, large_page, &tensor);
        const struct region *region = ordmap_find(&model->tables[TABLE_SEGMENTS], run.address);
        if (run.flags & BLOCK_CAPTURED) {
            evidence->captured += run.size;
            evidence->captured_idle += run.size - study.used;
            evidence->touched += run.size;
            add_share(&evidence->captured_sites, &run, run.size);
            continue;
        }
        struct stream_cache *cache = ordmap_obtain(&caches, region ? region->stream : 0);
        evidence->touched += study.touched;
        if (!study.used)
            continue;
        for (size_t i = first; i < tensor && run.size > study.used; i++)
            add_share(&evidence->pins, &layout->tensors.items[i],
                      (run.size - study.used) / (tensor - first));
        cache->stranded += run.size - study.used;
        cache->largest_hole = max_u64(cache->largest_hole, study.largest_hole);
    }
    const struct stream_cache *cache;
    map_each (cache, &caches) {
        evidence->split += cache->stranded;
        /* A hole that would have done means that the request was on another stream. */
        if (caches.count > 1 && cache->largest_hole >= requested)
            evidence->other_streams += cache->stranded;
    }
    ordmap_clear(&caches);
    keep_largest(&evidence->captured_sites);
    keep_largest(&evidence->pins);
}
