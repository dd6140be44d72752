#include "tools/whatif/initial_state.h"

#include "core/model/layout.h"

uint32_t stream_number(struct ordmap *streams, uint64_t handle)
{
    uint32_t *number = ordmap_obtain(streams, handle);
    if (!*number)
        *number = (uint32_t)streams->count;
    return *number - 1;
}

static void add_span(span_list *spans, struct span span)
{
    struct span *last = spans->count ? &spans->items[spans->count - 1] : NULL;
    if (last && last->state == span.state && span.state <= PIECE_UNMAPPED)
        last->size += span.size;
    else if (span.size)
        *vec_push(spans) = span;
}

struct reading {
    struct opening *opening;
    const struct allocator *recorded;
    struct requests *requests;
    struct layout layout;
    size_t next_tensor;
    uint64_t end; /* of what the last segment has so far */
};

static struct old_segment *last_segment(const struct opening *opening)
{
    return opening->segments.count ? &opening->segments.items[opening->segments.count - 1] : NULL;
}

static void end_segment(struct reading *reading)
{
    struct old_segment *last = last_segment(reading->opening);
    if (!last || !reading->recorded->conf.expandable)
        return;
    uint64_t limit = last->address + allocator_reach(reading->recorded, last->pool);
    if (limit > reading->end)
        add_span(&last->spans, (struct span){limit - reading->end, PIECE_UNMAPPED, 0});
}

/* Pages belong together if they share a pool and lie within one segment's addresses. */
static struct old_segment *segment_for(struct reading *reading, const struct block *part,
                                       uint32_t pool)
{
    const struct allocator *recorded = reading->recorded;
    struct old_segment *last = last_segment(reading->opening);
    if (last && recorded->conf.expandable && last->pool == pool &&
        part->address - last->address < allocator_reach(recorded, pool))
        return last;
    end_segment(reading);
    uint64_t order = recorded->placement.tie == TIE_RECORDED ? part->address : part->born;
    reading->end = part->address;
    last = vec_push(&reading->opening->segments);
    *last = (struct old_segment){part->address, FIRST_RANK + order % FIRST_RANK, pool, {0}};
    return last;
}

static void read_block(struct reading *reading, struct old_segment *segment,
                       const struct block *block)
{
    struct request request =
        request_unseen(&reading->recorded->conf, segment->pool / 2, block->size);
    request.stack = block->stack;
    bool is_pending = block->role == ROLE_PENDING;
    add_span(&segment->spans, (struct span){block->address - reading->end, PIECE_FREE, 0});
    add_span(&segment->spans, (struct span){block->size, is_pending ? PIECE_PENDING : PIECE_TAKEN,
                                            (uint32_t)reading->opening->blocks.count});
    *vec_push(&reading->opening->blocks) =
        (struct old_block){block->address, block->size, block->born,
                           requests_add(reading->requests, request), is_pending};
    reading->end = block->address + block->size;
}

/* `part` is a plain segment, or a page, which the last block may have reached into already. */
static bool read_part(struct reading *reading, const struct block *part, uint32_t pool)
{
    struct old_segment *segment = segment_for(reading, part, pool);
    uint64_t end = part->address + part->size;
    if (part->address > reading->end) {
        add_span(&segment->spans, (struct span){part->address - reading->end, PIECE_UNMAPPED, 0});
        reading->end = part->address;
    }
    for (; reading->next_tensor < reading->layout.tensors.count; reading->next_tensor++) {
        const struct block *block = &reading->layout.tensors.items[reading->next_tensor];
        if (block->address >= end)
            break;
        if (block->address < reading->end || !is_block_size(block->size))
            return false;
        read_block(reading, segment, block);
    }
    if (end > reading->end) {
        add_span(&segment->spans, (struct span){end - reading->end, PIECE_FREE, 0});
        reading->end = end;
    }
    return true;
}

bool opening_read(struct opening *opening, const struct model *model, uint16_t device,
                  const struct allocator *recorded, struct ordmap *streams,
                  struct requests *requests)
{
    struct reading reading = {.opening = opening, .recorded = recorded, .requests = requests};
    layout_gather(&reading.layout, model, model->devices[device], NULL);
    bool is_sound = true;
    vec_each (part, &reading.layout.segments) {
        const struct region *region = ordmap_find(&model->tables[TABLE_SEGMENTS], part->address);
        is_sound =
            is_sound && region && is_block_size(part->size) &&
            read_part(&reading, part,
                      pool_for(stream_number(streams, region->stream), part->size > SMALL_SEGMENT));
    }
    end_segment(&reading);
    is_sound = is_sound && reading.next_tensor == reading.layout.tensors.count;
    layout_free(&reading.layout);
    return is_sound;
}

void opening_free(struct opening *opening)
{
    vec_each (segment, &opening->segments)
        vec_free(&segment->spans);
    vec_free(&opening->segments);
    vec_free(&opening->blocks);
}

bool opening_carries_over(const struct conf *recorded, const struct conf *conf)
{
    if (conf_same_placement(recorded, conf))
        return true;
    if (recorded->expandable || !conf_same_rounding(recorded, conf) ||
        recorded->large_segment != conf->large_segment)
        return false;
    if (conf->expandable)
        return conf->max_split == NO_LIMIT && recorded->max_split == NO_LIMIT;
    return conf->max_split < recorded->max_split;
}

/* Puts a pool's plain segments end to end, as one expandable segment. */
static void lay_as_pages(const struct opening *opening, struct allocator *allocator, uint32_t pool)
{
    span_list spans = {0};
    uint64_t length = 0;
    vec_each (segment, &opening->segments) {
        for (size_t i = 0; segment->pool == pool && i < segment->spans.count; i++) {
            add_span(&spans, segment->spans.items[i]);
            length += segment->spans.items[i].size;
        }
    }
    uint64_t mapped = round_up_to(length, allocator_page_size(allocator, pool));
    add_span(&spans, (struct span){mapped - length, PIECE_FREE, 0});
    add_span(&spans, (struct span){max_u64(allocator_reach(allocator, pool), mapped) - mapped,
                                   PIECE_UNMAPPED, 0});
    if (length)
        allocator_adopt(allocator, pool, 0, FIRST_RANK, &spans);
    vec_free(&spans);
}

/* Under max_split_size_mb a segment above the limit holds one block, of about its own size. */
static bool could_exist(const struct opening *opening, const struct old_segment *segment,
                        const struct conf *conf, const uint64_t *sizes)
{
    uint64_t length = 0;
    vec_each (span, &segment->spans)
        length += span->size;
    const struct span *first = segment->spans.items;
    return length < conf->max_split ||
           (segment->spans.count == 1 &&
            (first->state == PIECE_FREE ||
             sizes[opening->blocks.items[first->slot].request] + conf->max_rounding > length));
}

void opening_lay(const struct opening *opening, const struct conf *recorded,
                 struct allocator *allocator, const uint64_t *sizes)
{
    const struct conf *conf = &allocator->conf;
    bool is_unchanged = conf_same_placement(recorded, conf);
    uint32_t pools = 0;
    vec_each (segment, &opening->segments) {
        pools = (uint32_t)max_u64(pools, segment->pool + 1);
        if (is_unchanged || (!conf->expandable && could_exist(opening, segment, conf, sizes)))
            allocator_adopt(allocator, segment->pool, segment->address, segment->rank,
                            &segment->spans);
    }
    for (uint32_t pool = 0; !is_unchanged && conf->expandable && pool < pools; pool++)
        lay_as_pages(opening, allocator, pool);
}

static int by_birth(const void *left, const void *right)
{
    const struct old_block *const *a = left, *const *b = right;
    int order = compare_u64((*a)->born, (*b)->born);
    return order ? order : compare_u64((*a)->address, (*b)->address);
}

bool opening_pack(const struct opening *opening, const struct requests *requests,
                  struct allocator *allocator, const uint64_t *sizes)
{
    VEC(const struct old_block *) homeless = {0};
    for (size_t slot = 0; slot < opening->blocks.count; slot++)
        if (!*vec_reach(&allocator->slots, slot))
            *vec_push(&homeless) = &opening->blocks.items[slot];
    vec_sort(&homeless, by_birth);
    bool fits = true;
    for (size_t i = 0; fits && i < homeless.count; i++) {
        const struct old_block *block = homeless.items[i];
        uint32_t slot = (uint32_t)(block - opening->blocks.items);
        fits = allocator_take(allocator, slot, requests->list.items[block->request].stream,
                              sizes[block->request]);
        if (block->is_pending)
            allocator_defer(allocator, slot);
    }
    vec_free(&homeless);
    return fits;
}
