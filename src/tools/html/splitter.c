#include "tools/html/splitter.h"

static void free_series(struct splitter *splitter)
{
    for (size_t i = 0; i < SERIES_COUNT; i++)
        vec_free(&splitter->series[i].stretches);
}

static struct use_moment moment_at(struct splitter *splitter, uint64_t time)
{
    struct use_moment moment = use_moment_at(splitter->model->catalog, &splitter->device->steps,
                                             &splitter->series[SERIES_OUTER], time);
    moment.cache = &splitter->cache;
    return moment;
}

void splitter_begin(struct splitter *splitter, const struct model *model,
                    const struct device *device, const struct watermark *first, uint64_t time)
{
    splitter->model = model;
    splitter->device = device;
    splitter->has_uses = is_gpu(device->index) && !model->lacks_steps && !splitter->lacks_steps;
    splitter->has_passed = false;
    splitter->stretch++;
    splitter->common_serial = first ? first->serial : UINT64_MAX;
    free_series(splitter);
    steps_copy(splitter->series, &device->steps);
    splitter->earliest = moment_at(splitter, first ? first->time : time);
}

NOINLINE static struct split_site *read_site(struct splitter *splitter, uint32_t stack)
{
    const struct lone_rule any = {KINDS, 0, UINT64_MAX, false};
    struct split_site *site = vec_reach(&splitter->sites, stack);
    *site = (struct split_site){
        .rule = splitter->has_uses ? lone_rule_of(&splitter->earliest, stack) : any,
        .stretch = splitter->stretch,
        .line = names_line(splitter->names, stack)};
    splitter->work += 2 * WORK_TO_SUM;
    return site;
}

/* NULL unless the block's use is beyond doubt. */
static inline struct split_site *lone_site(struct splitter *splitter, const struct block *block)
{
    uint32_t stack = block->stack;
    if (stack > splitter->model->catalog->stacks.count)
        return NULL;
    struct split_site *site =
        stack < splitter->sites.count && splitter->sites.items[stack].stretch == splitter->stretch
            ? &splitter->sites.items[stack]
            : read_site(splitter, stack);
    return is_lone(&site->rule, block) ? site : NULL;
}

static inline uint32_t part_of(struct splitter *splitter, const struct block *block)
{
    struct names *names = splitter->names;
    return block->module ? module_part(&names->parts, names->catalog, block->module) : 0;
}

/* Of blocks that were born together, a report takes the first by address. */
static inline const struct block *newer(const struct block *a, const struct block *b)
{
    return !a || b->born > a->born || (b->born == a->born && b->address < a->address) ? b : a;
}

static inline bool is_allocated(const struct device *device, const struct block *block)
{
    bool is_tensor = block->role == ROLE_TENSOR || block->role == ROLE_PENDING;
    return block->device == device->index && is_tensor == device->has_tensors &&
           block->role != ROLE_SEGMENT && !(block->flags & BLOCK_ADOPTED);
}

static void pass_table(struct splitter *splitter, enum table table)
{
    const struct ordmap *blocks = model_table(splitter->model, table);
    const struct block *block, *newest = splitter->common_newest;
    splitter->work += blocks->count * WORK_TO_PASS;
    map_each (block, blocks) {
        if (!is_allocated(splitter->device, block))
            continue;
        struct split_site *site =
            block->serial <= splitter->common_serial ? lone_site(splitter, block) : NULL;
        if (!site || !block->size) {
            *vec_push(&splitter->rest) = *block;
            continue;
        }
        if (!site->bytes)
            *vec_push(&splitter->common_stacks) = block->stack;
        site->bytes += block->size;
        newest = newer(newest, block);
        uint32_t part = part_of(splitter, block);
        if (!part)
            continue;
        uint64_t *bytes = vec_reach(&splitter->part_bytes, part);
        if (!*bytes)
            *vec_push(&splitter->common_parts) = part;
        *bytes += block->size;
    }
    splitter->common_newest = newest;
}

static void pass_model(struct splitter *splitter)
{
    vec_each (part, &splitter->common_parts)
        splitter->part_bytes.items[*part] = 0;
    splitter->common_stacks.count = splitter->common_parts.count = splitter->rest.count = 0;
    splitter->common_newest = NULL;
    if (splitter->device->has_tensors) {
        pass_table(splitter, TABLE_TENSORS);
    } else {
        pass_table(splitter, TABLE_DIRECT);
        pass_table(splitter, TABLE_HANDLES);
    }
    pass_table(splitter, TABLE_FOLDS);
    splitter->has_passed = true;
}

static struct row *last_row(const struct track *track)
{
    return &track->rows.items[track->rows.count - 1];
}

static inline void count(struct track *track, uint32_t line, uint32_t part, enum kind kind,
                         uint64_t bytes)
{
    stacking_add(&track->lines, line, bytes);
    if (part && kind != KIND_WORKSPACES) /* a workspace serves every module after its first */
        stacking_add(&track->modules, part, bytes);
    last_row(track)->kinds[kind] += bytes;
}

static void count_block(struct splitter *splitter, struct track *track, const struct block *block,
                        enum kind kind)
{
    if (block->role != ROLE_PENDING)
        count(track, names_line(splitter->names, block->stack), part_of(splitter, block), kind,
              block->size);
}

static void end_row(struct splitter *splitter, struct track *track)
{
    struct row *row = last_row(track);
    uint64_t missing = row->totals.allocated;
    for (size_t kind = 0; kind <= KINDS; kind++)
        missing = minus_or_zero(missing, row->kinds[kind]);
    /* PyTorch counts blocks that the trace lost. */
    count(track, 0, 0, splitter->has_uses ? KIND_OTHER : KINDS, missing);
    splitter->work += track->lines.present.count * WORK_TO_SUM;
    track_end_row(track);
}

/* `kinds` is NULL, or gets each block's kind. */
static void split_list(struct splitter *splitter, struct track *track, const block_list *blocks,
                       const struct block *newest, uint8_t *kinds)
{
    splitter->doubted.count = 0;
    vec_each (block, blocks) {
        const struct split_site *site = lone_site(splitter, block);
        newest = newer(newest, block);
        if (site)
            count(track, site->line, part_of(splitter, block), site->rule.kind, block->size);
        else
            *vec_push(&splitter->doubted) = *block;
        if (kinds)
            kinds[block - blocks->items] = site ? site->rule.kind : UINT8_MAX;
    }
    AUTO_FREE uint8_t *judged =
        splitter->has_uses && splitter->doubted.count
            ? evidence_kinds(splitter->model, moment_at(splitter, last_row(track)->time),
                             &splitter->doubted, newest, NULL, true)
            : NULL;
    for (size_t i = 0, at = 0; i < splitter->doubted.count; i++) {
        enum kind kind = judged ? judged[i] : KINDS;
        count_block(splitter, track, &splitter->doubted.items[i], kind);
        while (kinds && kinds[at] != UINT8_MAX)
            at++;
        if (kinds)
            kinds[at] = kind;
    }
    splitter->work += blocks->count * WORK_TO_SUM + splitter->doubted.count * WORK_TO_INFER;
    end_row(splitter, track);
}

void splitter_split(struct splitter *splitter, struct track *track,
                    const struct watermark *watermark)
{
    if (!splitter->has_passed)
        pass_model(splitter);
    vec_each (stack, &splitter->common_stacks) {
        const struct split_site *site = &splitter->sites.items[*stack];
        count(track, site->line, 0, site->rule.kind, site->bytes);
    }
    vec_each (part, &splitter->common_parts)
        stacking_add(&track->modules, *part, splitter->part_bytes.items[*part]);
    splitter->work += splitter->common_stacks.count * WORK_TO_PASS;
    splitter->row.count = 0;
    if (watermark) {
        vec_each (block, &splitter->rest)
            if (block->serial <= watermark->serial)
                *vec_push(&splitter->row) = *block;
        vec_each (block, &watermark->freed_since)
            if (is_allocated(splitter->device, block))
                *vec_push(&splitter->row) = *block;
    }
    split_list(splitter, track, watermark ? &splitter->row : &splitter->rest,
               splitter->common_newest, NULL);
}

void splitter_split_blocks(struct splitter *splitter, struct track *track,
                           struct row_blocks *blocks)
{
    free(blocks->kinds);
    blocks->kinds = memory_zeroed(row_blocks_allocated(blocks)->count + 1);
    split_list(splitter, track, row_blocks_allocated(blocks), NULL, blocks->kinds);
}

void splitter_judge(struct splitter *splitter, struct row_blocks *blocks,
                    const struct failure *failure, bool is_now)
{
    const block_list *list = row_blocks_allocated(blocks);
    const struct block *newest = NULL;
    vec_each (block, list)
        newest = newer(newest, block);
    free(blocks->kinds);
    blocks->kinds = splitter->has_uses ? evidence_kinds(splitter->model, splitter->earliest, list,
                                                        newest, failure, is_now)
                                       : NULL;
}

void splitter_sum_blocks(struct splitter *splitter, struct track *track,
                         const struct row_blocks *blocks)
{
    const block_list *list = row_blocks_allocated(blocks);
    for (size_t i = 0; i < list->count; i++)
        count_block(splitter, track, &list->items[i], blocks->kinds ? blocks->kinds[i] : KINDS);
    end_row(splitter, track);
}

void splitter_free(struct splitter *splitter)
{
    free_series(splitter);
    vec_free(&splitter->cache.stacks);
    vec_free(&splitter->cache.shapes);
    vec_free(&splitter->sites);
    vec_free(&splitter->common_stacks);
    vec_free(&splitter->common_parts);
    vec_free(&splitter->part_bytes);
    vec_free(&splitter->rest);
    vec_free(&splitter->row);
    vec_free(&splitter->doubted);
}
