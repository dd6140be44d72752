/* A process as torch.cuda.memory._dump_snapshot() would have written it. A snapshot has one list of
 * entries for each device, so the trace is read once for each. */
#include "tools/export/export.h"

#include "core/pytorch/release.h"
#include "tools/export/pickler.h"
#include "tools/pickle/pytorch_snapshot.h"

/* For blocks that have only a key: above every real address, and still exact in JavaScript. */
#define FIRST_MADE_UP_ADDRESS ((uint64_t)1 << 52)

struct writer {
    struct export_file *file;
    struct pickler pickler;
    struct facts facts;
    uint16_t device, last_device;
    struct ordmap loose; /* by id, the address of each block that is its own segment */
    uint64_t next_address;
};

static void write_entry(struct changes *changes, const struct change *change, enum action action,
                        uint64_t address)
{
    struct writer *writer = changes->context;
    struct pickler *pickler = &writer->pickler;
    uint64_t size = change->block.size;
    if (changes->is_opening)
        return;
    pickler_open_dict(pickler);
    pickler_word_field(pickler, "action", action_names[action]);
    pickler_number_field(pickler, action == ACTION_OOM ? "device_free" : "addr", address);
    pickler_number_field(pickler, "size", size == UNKNOWN ? 0 : min_u64(size, INT64_MAX));
    pickler_number_field(pickler, "stream", change->tag.stream);
    pickler_number_field(pickler, "time_us",
                         changes->trace->reader.identity.start_unix_ns / 1000 + change->time);
    pickler_frames_field(pickler, &changes->trace->catalog, change->block.stack);
    if (action != ACTION_SEGMENT_ALLOC && action != ACTION_SEGMENT_FREE)
        pickler_metadata_field(pickler, &writer->facts, facts_of(&writer->facts, &change->block));
    pickler_close_dict(pickler);
    pickler_op(pickler, OP_APPEND);
    writer->file->records++;
}

static void take_block(struct changes *changes, const struct change *change)
{
    struct writer *writer = changes->context;
    const struct block *block = &change->block;
    bool arrives = change->kind == CHANGE_HELD || change->kind == CHANGE_ALLOC;
    if (arrives && !(has_address(block) && model_segment_at(&changes->model, block->address))) {
        *(uint64_t *)ordmap_obtain(&writer->loose, change->tag.id) =
            has_address(block) ? block->address : writer->next_address;
        writer->next_address += has_address(block) ? 0 : block->size;
    }
    const uint64_t *loose = ordmap_find(&writer->loose, change->tag.id);
    uint64_t address = loose ? *loose : block->address;
    if (arrives) {
        if (loose)
            write_entry(changes, change, ACTION_SEGMENT_ALLOC, address);
        write_entry(changes, change, ACTION_ALLOC, address);
        return;
    }
    if (change->kind != CHANGE_REUSABLE)
        write_entry(changes, change, ACTION_FREE_REQUESTED, address);
    if (change->kind == CHANGE_DEFER)
        return;
    write_entry(changes, change, ACTION_FREE_COMPLETED, address);
    if (loose) {
        write_entry(changes, change, ACTION_SEGMENT_FREE, address);
        ordmap_erase(&writer->loose, change->tag.id);
    }
}

static void take(struct changes *changes, const struct change *change)
{
    const struct writer *writer = changes->context;
    const struct block *block = &change->block;
    bool is_page = block->flags & BLOCK_PAGE, is_free = change->kind == CHANGE_FREE;
    bool is_direct = block->role == ROLE_DIRECT || block->role == ROLE_HANDLE;
    if (block->device != writer->device)
        return;
    if (change->kind == CHANGE_FAILURE) /* the viewers need a number here */
        write_entry(changes, change, ACTION_OOM, known_or_zero(change->free));
    else if (block->role == ROLE_SEGMENT)
        write_entry(changes, change,
                    is_page ? (is_free ? ACTION_SEGMENT_UNMAP : ACTION_SEGMENT_MAP)
                            : (is_free ? ACTION_SEGMENT_FREE : ACTION_SEGMENT_ALLOC),
                    block->address);
    else if (block->size && change->tag.id &&
             is_direct != ends_with_tensors(changes->trace, block->device))
        take_block(changes, change);
}

struct usage {
    uint64_t end, allocated, active;
};

/* `block` is NULL for an idle block. */
static void write_block(struct changes *changes, struct usage *usage, uint64_t size,
                        const struct block *block)
{
    struct writer *writer = changes->context;
    struct pickler *pickler = &writer->pickler;
    bool is_pending = block && block->role == ROLE_PENDING;
    if (!size)
        return;
    pickler_open_dict(pickler);
    pickler_number_field(pickler, "address", usage->end);
    pickler_number_field(pickler, "size", size);
    pickler_number_field(pickler, "requested_size", block ? size : 0);
    pickler_word_field(pickler, "state",
                       is_pending ? "active_pending_free"
                       : block    ? "active_allocated"
                                  : "inactive");
    if (block)
        pickler_described_frames_field(pickler, &writer->facts, facts_of(&writer->facts, block),
                                       block->stack);
    else
        pickler_frames_field(pickler, &changes->trace->catalog, 0);
    pickler_close_dict(pickler);
    pickler_op(pickler, OP_APPEND);
    usage->end += size;
    usage->active += block ? size : 0;
    usage->allocated += block && !is_pending ? size : 0;
}

static void write_tensors(struct changes *changes, struct usage *usage, uint64_t end)
{
    const struct writer *writer = changes->context;
    const struct ordmap *tensors = model_table(&changes->model, TABLE_TENSORS);
    struct place place = ordmap_seek(tensors, usage->end);
    for (const struct block *tensor;
         (tensor = ordmap_next(tensors, &place)) && tensor->address < end;) {
        if (tensor->address < usage->end ||
            ordmap_find(&writer->loose, changes_tag(changes, tensor).id))
            continue;
        write_block(changes, usage, tensor->address - usage->end, NULL);
        write_block(changes, usage, min_u64(tensor->size, end - usage->end), tensor);
    }
    write_block(changes, usage, end - usage->end, NULL);
}

/* `first` is a segment, the first page of a run, or a block that is its own segment. */
static void write_segment(struct changes *changes, const struct block *first, uint64_t address,
                          uint64_t size)
{
    struct pickler *pickler = &((struct writer *)changes->context)->pickler;
    struct usage usage = {.end = address};
    pickler_open_dict(pickler);
    pickler_word(pickler, "blocks");
    pickler_op(pickler, OP_EMPTY_LIST);
    if (first->role == ROLE_SEGMENT)
        write_tensors(changes, &usage, address + size);
    else
        write_block(changes, &usage, size, first);
    pickler_number_field(pickler, "device", first->device);
    pickler_number_field(pickler, "address", address);
    pickler_number_field(pickler, "total_size", size);
    pickler_number_field(pickler, "allocated_size", usage.allocated);
    pickler_number_field(pickler, "active_size", usage.active);
    pickler_number_field(pickler, "requested_size", usage.active);
    pickler_number_field(pickler, "stream", changes_tag(changes, first).stream);
    pickler_word_field(pickler, "segment_type", first->size > SMALL_PAGE ? "large" : "small");
    pickler_word(pickler, "segment_pool_id");
    pickler_number(pickler, 0);
    pickler_number(pickler, 0);
    pickler_op(pickler, OP_TUPLE2);
    pickler_bool_field(pickler, "is_expandable", first->flags & BLOCK_PAGE);
    pickler_frames_field(pickler, &changes->trace->catalog, first->stack);
    pickler_close_dict(pickler);
    pickler_op(pickler, OP_APPEND);
}

static bool continues(const struct block *first, uint64_t size, const struct block *next)
{
    return next && first->flags & next->flags & BLOCK_PAGE &&
           next->address == first->address + size && next->size == first->size &&
           ((const struct region *)next)->stream == ((const struct region *)first)->stream &&
           next->device == first->device;
}

static void write_segments(struct changes *changes)
{
    const struct writer *writer = changes->context;
    const struct ordmap *segments = model_table(&changes->model, TABLE_SEGMENTS);
    const struct block *block;
    map_each (block, segments) {
        uint64_t size = block->size;
        while (continues(block, size, ordmap_after(segments, block_place)))
            size += ((const struct block *)ordmap_next(segments, &block_place))->size;
        if (is_gpu(block->device))
            write_segment(changes, block, block->address, size);
    }
    for (enum table table = 0; table < COUNTED_TABLES; table++) {
        map_each (block, model_table(&changes->model, table)) {
            const uint64_t *address = ordmap_find(&writer->loose, changes_tag(changes, block).id);
            if (address)
                write_segment(changes, block, *address, block->size);
        }
    }
}

/* The last list of entries is followed by the segments of every device. */
static void end(struct changes *changes)
{
    struct writer *writer = changes->context;
    if (writer->device != writer->last_device)
        return;
    pickler_op(&writer->pickler, OP_APPEND);
    pickler_word(&writer->pickler, "segments");
    pickler_op(&writer->pickler, OP_EMPTY_LIST);
    write_segments(changes);
}

static void write_facts(struct pickler *pickler, const struct trace *trace)
{
    pickler_word(pickler, "allocator_settings");
    pickler_open_dict(pickler);
    pickler_word(pickler, "PYTORCH_CUDA_ALLOC_CONF");
    pickler_text(pickler, release_recorded_settings(&trace->catalog));
    pickler_close_dict(pickler);
    pickler_word(pickler, "external_annotations");
    pickler_op(pickler, OP_EMPTY_LIST);

    const struct coverage *coverage = &trace->model.coverage;
    uint64_t has_gaps = trace->damage || !coverage_is_exact(coverage);
    pickler_word(pickler, "cutrace");
    pickler_open_dict(pickler);
    pickler_bool_field(pickler, "simulated", coverage_has(coverage, TROUBLE_SIMULATED));
    pickler_number_field(pickler, "troubles",
                         coverage->troubles | has_gaps << TROUBLE_SNAPSHOT_GAPS);
    if (trace->reader.identity.rank != UNKNOWN)
        pickler_number_field(pickler, "rank", trace->reader.identity.rank);
    pickler_close_dict(pickler);
}

const char *export_snapshot(struct export_file *file, struct trace *trace, struct window window)
{
    if (coverage_has(&trace->model.coverage, TROUBLE_FOLDED))
        return "the ring had room only for totals by site, and a snapshot lists every block; "
               "record with a larger CUTRACE_SIZE";
    struct writer writer = {file, .facts = facts_gather(trace, window),
                            .loose.item_size = sizeof(uint64_t),
                            .next_address = FIRST_MADE_UP_ADDRESS};
    devices_each (device, &trace->model)
        writer.last_device = is_gpu(device->index) ? device->index : writer.last_device;
    pickler_begin(&writer.pickler, file->stream);
    pickler_open_dict(&writer.pickler);
    pickler_word(&writer.pickler, "device_traces");
    pickler_op(&writer.pickler, OP_EMPTY_LIST);
    for (; writer.device <= writer.last_device; writer.device++) {
        pickler_op(&writer.pickler, OP_EMPTY_LIST);
        if (trace->model.devices[writer.device] || writer.device == writer.last_device)
            changes_follow(&(struct changes){trace, window, take, .end = end, .context = &writer});
        if (writer.device != writer.last_device)
            pickler_op(&writer.pickler, OP_APPEND);
    }
    write_facts(&writer.pickler, trace);
    pickler_close_dict(&writer.pickler);
    pickler_end(&writer.pickler);
    ordmap_clear(&writer.loose);
    facts_free(&writer.facts);
    return NULL;
}
