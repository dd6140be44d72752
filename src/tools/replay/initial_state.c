#include "tools/replay/initial_state.h"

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
    if (last && last->state == span.state && span.state <= STATE_UNMAPPED)
        last->size += span.size;
    else if (span.size)
        *vec_push(spans) = span;
}

/* Walks the segments and tensors of a device together, in address order. */
struct reader {
    struct initial_state *initial;
    const struct allocator *recorded;
    struct requests *requests;
    struct layout layout;
    size_t next_tensor;
    uint64_t end; /* of what the last segment has so far */
};

static struct initial_segment *last_segment(const struct initial_state *initial)
{
    return initial->segments.count ? &initial->segments.items[initial->segments.count - 1] : NULL;
}

static void end_segment(struct reader *reader)
{
    struct initial_segment *last = last_segment(reader->initial);
    if (!last || !reader->recorded->conf.expandable)
        return;
    uint64_t limit = last->address + allocator_address_space(reader->recorded, last->pool);
    if (limit > reader->end)
        add_span(&last->spans, (struct span){limit - reader->end, STATE_UNMAPPED, 0});
}

/* Pages belong together if they share a pool and lie within one segment's addresses. */
static struct initial_segment *segment_for(struct reader *reader, const struct block *part,
                                           uint32_t pool)
{
    const struct allocator *recorded = reader->recorded;
    struct initial_segment *last = last_segment(reader->initial);
    if (last && recorded->conf.expandable && last->pool == pool &&
        part->address - last->address < allocator_address_space(recorded, pool))
        return last;
    end_segment(reader);
    uint64_t order = recorded->placement.order == ORDER_RECORDED ? part->address : part->born;
    reader->end = part->address;
    last = vec_push(&reader->initial->segments);
    *last = (struct initial_segment){part->address, MIDDLE_KEY + order % MIDDLE_KEY, pool, {0}};
    return last;
}

static void read_block(struct reader *reader, struct initial_segment *segment,
                       const struct block *block)
{
    struct request request =
        request_for_old_block(&reader->recorded->conf, segment->pool / 2, block->size);
    request.stack = block->stack;
    bool is_pending = block->role == ROLE_PENDING;
    add_span(&segment->spans, (struct span){block->address - reader->end, STATE_FREE, 0});
    add_span(&segment->spans,
             (struct span){block->size, is_pending ? STATE_PENDING : STATE_ALLOCATED,
                           (uint32_t)reader->initial->blocks.count});
    *vec_push(&reader->initial->blocks) = (struct initial_block){
        block->address, block->size,  block->born,  requests_add(reader->requests, request),
        is_pending,     block->stack, block->label, block->module};
    reader->end = block->address + block->size;
}

/* `part` is a plain segment, or a page, which the last block may have reached into already. */
static bool read_part(struct reader *reader, const struct block *part, uint32_t pool)
{
    struct initial_segment *segment = segment_for(reader, part, pool);
    uint64_t end = part->address + part->size;
    if (part->address > reader->end) {
        add_span(&segment->spans, (struct span){part->address - reader->end, STATE_UNMAPPED, 0});
        reader->end = part->address;
    }
    for (; reader->next_tensor < reader->layout.tensors.count; reader->next_tensor++) {
        const struct block *block = &reader->layout.tensors.items[reader->next_tensor];
        if (block->address >= end)
            break;
        if (block->address < reader->end || !is_block_size(block->size))
            return false;
        read_block(reader, segment, block);
    }
    if (end > reader->end) {
        add_span(&segment->spans, (struct span){end - reader->end, STATE_FREE, 0});
        reader->end = end;
    }
    return true;
}

bool initial_state_read(struct initial_state *initial, const struct model *model, uint16_t device,
                        const struct allocator *recorded, struct ordmap *streams,
                        struct requests *requests)
{
    struct reader reader = {.initial = initial, .recorded = recorded, .requests = requests};
    layout_gather(&reader.layout, model, model->devices[device], NULL);
    bool is_sound = true;
    vec_each (part, &reader.layout.segments) {
        const struct region *region =
            ordmap_find(model_table(model, TABLE_SEGMENTS), part->address);
        is_sound =
            is_sound && region && is_block_size(part->size) &&
            read_part(&reader, part,
                      pool_for(stream_number(streams, region->stream), part->size > SMALL_PAGE));
    }
    end_segment(&reader);
    is_sound = is_sound && reader.next_tensor == reader.layout.tensors.count;
    layout_free(&reader.layout);
    return is_sound;
}

void initial_state_free(struct initial_state *initial)
{
    vec_each (segment, &initial->segments)
        vec_free(&segment->spans);
    vec_free(&initial->segments);
    vec_free(&initial->blocks);
}

bool initial_state_applies(const struct conf *recorded, const struct conf *conf)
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
static void restore_as_pages(const struct initial_state *initial, struct allocator *allocator,
                             uint32_t pool)
{
    AUTO_FREE span_list spans = {0};
    uint64_t length = 0;
    vec_each (segment, &initial->segments) {
        for (size_t i = 0; segment->pool == pool && i < segment->spans.count; i++) {
            add_span(&spans, segment->spans.items[i]);
            length += segment->spans.items[i].size;
        }
    }
    uint64_t mapped = round_up_to(length, allocator_page_size(allocator, pool));
    add_span(&spans, (struct span){mapped - length, STATE_FREE, 0});
    add_span(&spans,
             (struct span){max_u64(allocator_address_space(allocator, pool), mapped) - mapped,
                           STATE_UNMAPPED, 0});
    if (length)
        allocator_add_segment(allocator, pool, 0, MIDDLE_KEY, &spans);
}

/* Under max_split_size_mb a segment above the limit holds one block, of about its own size. */
static bool could_exist(const struct initial_state *initial, const struct initial_segment *segment,
                        const struct conf *conf, const uint64_t *sizes)
{
    uint64_t length = 0;
    vec_each (span, &segment->spans)
        length += span->size;
    const struct span *first = segment->spans.items;
    return length < conf->max_split ||
           (segment->spans.count == 1 &&
            (first->state == STATE_FREE ||
             sizes[initial->blocks.items[first->slot].request] + conf->max_rounding > length));
}

void initial_state_restore(const struct initial_state *initial, const struct conf *recorded,
                           struct allocator *allocator, const uint64_t *sizes)
{
    const struct conf *conf = &allocator->conf;
    bool is_unchanged = conf_same_placement(recorded, conf);
    uint32_t pools = 0;
    vec_each (segment, &initial->segments) {
        pools = (uint32_t)max_u64(pools, segment->pool + 1);
        if (is_unchanged || (!conf->expandable && could_exist(initial, segment, conf, sizes)))
            allocator_add_segment(allocator, segment->pool, segment->address, segment->segment_key,
                                  &segment->spans);
    }
    for (uint32_t pool = 0; !is_unchanged && conf->expandable && pool < pools; pool++)
        restore_as_pages(initial, allocator, pool);
}

static int by_birth(const void *left, const void *right)
{
    const struct initial_block *const *a = left, *const *b = right;
    int order = compare_u64((*a)->born, (*b)->born);
    return order ? order : compare_u64((*a)->address, (*b)->address);
}

bool initial_state_pack(const struct initial_state *initial, const struct requests *requests,
                        struct allocator *allocator, const uint64_t *sizes)
{
    AUTO_FREE VEC(const struct initial_block *) unplaced = {0};
    for (size_t slot = 0; slot < initial->blocks.count; slot++)
        if (!*vec_reach(&allocator->slots, slot))
            *vec_push(&unplaced) = &initial->blocks.items[slot];
    vec_sort(&unplaced, by_birth);
    bool fits = true;
    for (size_t i = 0; fits && i < unplaced.count; i++) {
        const struct initial_block *block = unplaced.items[i];
        uint32_t slot = (uint32_t)(block - initial->blocks.items);
        fits = allocator_malloc(allocator, slot, requests->list.items[block->request].stream,
                                sizes[block->request]);
        if (block->is_pending)
            allocator_defer_free(allocator, slot);
    }
    return fits;
}

uint64_t stranded_by_history(const struct conf *conf, uint64_t blocks)
{
    uint64_t root = 0;
    while (root * root < blocks)
        root++;
    return root * conf->large_segment;
}
