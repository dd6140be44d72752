#include "tools/pickle/pytorch_snapshot.h"

#define NOT_A_SNAPSHOT "the pickle is not a PyTorch memory snapshot"

/* Sums of sizes, and an address with its device above it, stay inside 64 bits. */
#define LARGEST_ADDRESS ((uint64_t)1 << 55)
#define LARGEST_EXTENT ((uint64_t)1 << 44)
#define LATEST_TIME (UINT64_MAX / 2000)

enum { BASE_PAGES = 1 << 18, PAGES_PER_ENTRY = 16, MOST_DIVISIONS = 1 << 20 };

const char *const action_names[ACTIONS] = {
    "alloc",        "free_requested", "free_completed", "segment_alloc",
    "segment_free", "segment_map",    "segment_unmap",  "oom",
};

struct parser {
    struct pytorch_snapshot *snapshot;
    struct pickle *pickle;
    struct stacks *stacks;
    uint64_t pages;
    struct buffer *problem;
};

static bool fail(struct parser *parser, const char *why)
{
    if (!parser->problem->count)
        buffer_printf(parser->problem, "%s", why);
    return false;
}

/* Checks that a segment, block or entry is a dict that has not been read before. PyTorch never
 * lists one twice, and a small pickle that does can stand for billions. */
static bool visit_once(struct parser *parser, value_id id)
{
    struct value *value = &parser->pickle->values.items[id];
    if (value->type != VALUE_DICT)
        return fail(parser, NOT_A_SNAPSHOT ": a segment, block or entry is not a dict");
    if (value->tag)
        return fail(parser, "the snapshot is past the limit on expansion: it uses one segment, "
                            "block or entry twice");
    value->tag = 1;
    return !parser->problem->count;
}

static uint64_t required(struct parser *parser, value_id dict, const char *key, uint64_t least,
                         uint64_t most)
{
    uint64_t number = pickle_field_number(parser->pickle, dict, key, UNKNOWN);
    if (number >= least && number <= most)
        return number;
    if (!parser->problem->count)
        buffer_printf(parser->problem, NOT_A_SNAPSHOT ": \"%s\" is missing or out of range", key);
    return least;
}

static bool is_private(const struct pickle *pickle, value_id dict, const char *key)
{
    value_id pool = pickle_field(pickle, dict, key);
    return pickle_number(pickle, pickle_item(pickle, pool, 0), 0) ||
           pickle_number(pickle, pickle_item(pickle, pool, 1), 0);
}

static void read_block(struct parser *parser, value_id dict, struct snapshot_block block)
{
    const struct pickle *pickle = parser->pickle;
    value_id state = pickle_field(pickle, dict, "state");
    if (pickle_text_is(pickle, state, "inactive"))
        return;
    block.is_pending = pickle_text_is(pickle, state, "active_pending_free") ||
                       pickle_text_is(pickle, state, "active_awaiting_free");
    if (!block.is_pending && !pickle_text_is(pickle, state, "active_allocated"))
        fail(parser, "a block of the snapshot has a state that this cutrace does not know");
    /* PyTorch 2.0 keeps the frames in a list of the block's uses. */
    value_id use = pickle_item(pickle, pickle_field(pickle, dict, "history"), 0);
    if (use && !visit_once(parser, use))
        return;
    block.stack = stacks_identify(parser->stacks, use ? use : dict);
    block.requested = min_u64(pickle_field_number(pickle, dict, "requested_size", 0), block.size);
    *vec_push(&parser->snapshot->blocks) = block;
}

static void read_segment(struct parser *parser, value_id dict)
{
    const struct pickle *pickle = parser->pickle;
    struct extent segment = {
        .address = required(parser, dict, "address", 1, LARGEST_ADDRESS),
        .size = required(parser, dict, "total_size", 1, LARGEST_EXTENT),
        .stream = pickle_field_number(pickle, dict, "stream", 0),
        .stack = stacks_identify(parser->stacks, dict),
        .device = (uint8_t)required(parser, dict, "device", 0, MAX_GPUS - 1),
        .is_private = is_private(pickle, dict, "segment_pool_id"),
    };
    parser->snapshot->omits_frees |= !pickle_field(pickle, dict, "is_expandable");
    if (pickle_field_number(pickle, dict, "is_expandable", 0)) {
        bool is_small = pickle_text_is(pickle, pickle_field(pickle, dict, "segment_type"), "small");
        segment.page = is_small && segment.size % SMALL_PAGE == 0
                           ? SMALL_PAGE
                           : page_of(&parser->snapshot->conf, segment.size);
        parser->pages += segment.size / segment.page;
    }
    *vec_push(&parser->snapshot->segments) = segment;

    value_id blocks = pickle_field(pickle, dict, "blocks");
    uint64_t offset = 0;
    for (size_t i = 0; i < pickle_length(pickle, blocks) && offset <= segment.size; i++) {
        value_id block = pickle_item(pickle, blocks, i);
        if (!visit_once(parser, block))
            return;
        uint64_t size = required(parser, block, "size", 1, LARGEST_EXTENT);
        read_block(parser, block,
                   (struct snapshot_block){segment.address + offset, .size = size,
                                           .device = segment.device});
        offset += size;
    }
    if (offset != segment.size)
        fail(parser, "the snapshot is damaged: the blocks of a segment do not add up to its size");
}

static void read_entry(struct parser *parser, value_id dict, uint8_t device)
{
    const struct pickle *pickle = parser->pickle;
    value_id name = pickle_field(pickle, dict, "action");
    struct snapshot_entry entry = {.device = device};
    while (entry.action < ACTIONS && !pickle_text_is(pickle, name, action_names[entry.action]))
        entry.action++;
    if (entry.action == ACTIONS) /* "snapshot", "annotate" and the like change nothing */
        return;
    if (entry.action == ACTION_OOM) {
        entry.address = pickle_field_number(pickle, dict, "device_free", UNKNOWN);
        entry.size = required(parser, dict, "size", 0, INT64_MAX);
    } else {
        entry.address = required(parser, dict, "addr", 1, LARGEST_ADDRESS);
        entry.size = max_u64(required(parser, dict, "size", 0, LARGEST_EXTENT), 1);
    }
    if (entry.action == ACTION_SEGMENT_MAP || entry.action == ACTION_SEGMENT_UNMAP)
        parser->pages += entry.size / page_of(&parser->snapshot->conf, entry.size);
    entry.time = pickle_field_number(pickle, dict, "time_us", UNKNOWN);
    entry.stream = pickle_field_number(pickle, dict, "stream", 0);
    entry.stack = stacks_identify(parser->stacks, dict);
    entry.is_private = is_private(pickle, dict, "pool_id");
    parser->snapshot->is_timed &= entry.time <= LATEST_TIME;
    *vec_push(&parser->snapshot->entries) = entry;
}

static void read_histories(struct parser *parser, value_id histories)
{
    const struct pickle *pickle = parser->pickle;
    for (size_t device = 0; device < pickle_length(pickle, histories); device++) {
        value_id history = pickle_item(pickle, histories, device);
        if (device >= MAX_GPUS && pickle_length(pickle, history))
            fail(parser, "the snapshot is past the limit of 126 devices");
        for (size_t i = 0; i < pickle_length(pickle, history); i++) {
            if (!visit_once(parser, pickle_item(pickle, history, i)))
                return;
            read_entry(parser, pickle_item(pickle, history, i), (uint8_t)device);
        }
    }
}

/* Puts the times on the trace's clock, on which they never go back. */
static void set_times(struct pytorch_snapshot *snapshot)
{
    uint64_t first = UNKNOWN, latest[MAX_GPUS] = {0};
    vec_each (entry, &snapshot->entries)
        first = min_u64(first, entry->time);
    vec_each (entry, &snapshot->entries) {
        uint64_t *time = &latest[entry->device];
        entry->time = *time =
            snapshot->is_timed ? max_u64(*time, entry->time - first + 1) : *time + 1;
    }
    snapshot->start_unix_us = snapshot->is_timed && first && first != UNKNOWN ? first - 1 : 0;
}

/* Merges the devices' histories, which lie one after the other, into one order of time. */
static void merge_histories(struct pytorch_snapshot *snapshot)
{
    struct run {
        const struct snapshot_entry *next, *end;
    } runs[MAX_GPUS];
    size_t count = 0;
    vec_each (entry, &snapshot->entries) {
        if (!count || entry->device != entry[-1].device)
            runs[count++].next = entry;
        runs[count - 1].end = entry + 1;
    }
    if (count < 2)
        return;
    struct snapshot_entry *merged = memory_zeroed(snapshot->entries.count * sizeof *merged);
    for (struct snapshot_entry *out = merged; count; out++) {
        struct run *earliest = runs;
        for (struct run *run = runs; run < runs + count; run++)
            earliest = run->next->time < earliest->next->time ? run : earliest;
        *out = *earliest->next++;
        if (earliest->next == earliest->end)
            *earliest = runs[--count];
    }
    free(snapshot->entries.items);
    snapshot->entries.items = merged;
    snapshot->entries.capacity = snapshot->entries.count;
}

static void read_settings(struct pytorch_snapshot *snapshot, const struct pickle *pickle)
{
    value_id settings = pickle_field(pickle, pickle->root, "allocator_settings");
    value_id divisions = pickle_field(pickle, settings, "roundup_power2_divisions");
    snapshot->settings =
        pickle_text(pickle, pickle_field(pickle, settings, "PYTORCH_CUDA_ALLOC_CONF"));
    AUTO_FREE struct buffer text = {0};
    buffer_append(&text, snapshot->settings.at, cursor_left(&snapshot->settings));
    snapshot->conf = conf_as_recorded(buffer_string(&text));
    /* These two have fields of their own, which also show what the program set by a call. */
    snapshot->conf.max_split = pickle_field_number(pickle, settings, "max_split_size", NO_LIMIT);
    for (size_t i = 0; i < DIVISION_RANGES; i++) {
        text.count = 0;
        buffer_printf(&text, "%d", 1 << i);
        uint64_t count = pickle_field_number(pickle, divisions, buffer_string(&text), 0);
        snapshot->conf.divisions[i] = min_u64(count, MOST_DIVISIONS);
    }

    value_id own = pickle_field(pickle, pickle->root, "cutrace");
    snapshot->is_export = own != 0;
    snapshot->troubles = pickle_field_number(pickle, own, "troubles", 0);
    snapshot->rank = pickle_field_number(pickle, own, "rank", UNKNOWN);
}

bool pytorch_snapshot_read(struct pytorch_snapshot *snapshot, struct stacks *stacks,
                           struct buffer *problem)
{
    struct pickle *pickle = stacks->pickle;
    struct parser parser = {snapshot, pickle, stacks, .problem = problem};
    *snapshot = (struct pytorch_snapshot){.is_timed = true};
    /* torch.cuda.memory_snapshot() gives the segments alone. */
    value_id segments = pickle_is(pickle, pickle->root, VALUE_LIST)
                            ? pickle->root
                            : pickle_field(pickle, pickle->root, "segments");
    if (!pickle_is(pickle, segments, VALUE_LIST))
        return fail(&parser, NOT_A_SNAPSHOT ": it has no list of \"segments\"");
    read_settings(snapshot, pickle);
    for (size_t i = 0; i < pickle_length(pickle, segments); i++) {
        if (!visit_once(&parser, pickle_item(pickle, segments, i)))
            return false;
        read_segment(&parser, pickle_item(pickle, segments, i));
    }
    read_histories(&parser, pickle_field(pickle, pickle->root, "device_traces"));
    if (parser.pages > BASE_PAGES + PAGES_PER_ENTRY * snapshot->entries.count)
        fail(&parser, "the snapshot is past the limit on pages of expandable segments: 262,144, "
                      "and 16 for each entry");
    if (problem->count)
        return false;
    set_times(snapshot);
    merge_histories(snapshot);
    return true;
}

void pytorch_snapshot_free(struct pytorch_snapshot *snapshot)
{
    vec_free(&snapshot->segments);
    vec_free(&snapshot->blocks);
    vec_free(&snapshot->entries);
}
