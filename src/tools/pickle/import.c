#include "tools/pickle/import.h"

#include "core/analysis/summary.h"
#include "core/model/afresh.h"
#include "core/model/profile.h"
#include "tools/pickle/backward.h"
#include "tools/pickle/events.h"

#include <ctype.h>

enum { NOTE_LIMIT = 1024, DEVICE_SHIFT = 56 };

static void append_chunk(void *trace, struct buffer *chunk, uint64_t offset, uint64_t queue_end)
{
    (void)offset, (void)queue_end;
    buffer_append(trace, chunk->items, chunk->count);
}

/* The digits of the last "rank3", "rank_3" or "rank-3" in `text`, or NULL. */
static const char *find_rank(const char *text)
{
    const char *digits = NULL;
    for (const char *at = text; (at = strcasestr(at, "rank"));) {
        bool starts_word = at == text || !isalpha((unsigned char)at[-1]);
        at += strlen("rank");
        at += *at == '_' || *at == '-';
        if (starts_word && isdigit((unsigned char)*at))
            digits = at;
    }
    return digits;
}

/* Files whose names differ only in their rank are one job. The rank may also be their folder's. */
static void identify(struct identity *identity, const char *name)
{
    const char *leaf = path_leaf(name), *folder = leaf - (leaf > name);
    while (folder > name && folder[-1] != '/')
        folder--;
    const char *digits = find_rank(folder);
    char *rest = NULL;
    if (digits)
        identity->rank = min_u64(strtoull(digits, &rest, 10), INT32_MAX);
    struct buffer job = {0};
    if (digits && digits > leaf)
        buffer_printf(&job, "%.*sN%s", (int)(digits - leaf), leaf, rest);
    else
        buffer_printf(&job, "%s", leaf);
    job.count = min_u64(job.count, NAME_LIMIT);
    identity->job = (char *)buffer_string(&job);
}

static void tell_note(struct chunker *chunker, const char *key, struct cursor value)
{
    struct buffer note = {0};
    size_t length = min_u64(cursor_left(&value), NOTE_LIMIT);
    buffer_text(&note, key);
    buffer_varint(&note, length);
    buffer_append(&note, value.at, length);
    chunker_take(chunker, &(struct event){EVENT_NOTE, .payload_size = (uint32_t)note.count},
                 note.items);
    vec_free(&note);
}

static void tell_facts(struct chunker *chunker, const struct dump *dump, const struct past *past,
                       bool lacks_stacks)
{
    const bool holds[TROUBLE_KINDS] = {
        [TROUBLE_SNAPSHOT] = true,
        [TROUBLE_SNAPSHOT_STILL] = !dump->entries.count,
        [TROUBLE_SNAPSHOT_UNTIMED] = !dump->is_timed,
        [TROUBLE_SNAPSHOT_SIZES] = past->has_rough_sizes,
        [TROUBLE_SNAPSHOT_GAPS] = past->has_gaps,
        [TROUBLE_STACKS_FULL] = lacks_stacks,
    };
    struct event troubles = {.kind = EVENT_TROUBLE};
    for (size_t i = 0; i < TROUBLE_KINDS; i++)
        troubles.troubles |= (holds[i] | (dump->troubles >> i & 1)) << i;
    chunker_take(chunker, &troubles, NULL);
    if (cursor_left(&dump->settings))
        tell_note(chunker, "env:PYTORCH_CUDA_ALLOC_CONF", dump->settings);
    if (tells_requests(dump))
        tell_note(chunker, NOTE_REQUESTS, cursor_over("1", 1));
}

/* What is older than the history has no order, so the trace starts from a checkpoint of it, as a
 * ring that has wrapped does. */
static void tell_opening(struct chunker *chunker, const struct dump *dump, const struct past *past,
                         struct buffer *trace)
{
    retell(chunker, dump, past, 0, past->opening);
    chunker_flush(chunker, 0, false);
    model_start_afresh(&chunker->model);
    trace->count = HEADER_SIZE;
    chunker_flush(chunker, 0, true);
}

/* An empty tail, and no exit: a snapshot does not say how its process ended. */
static void finish_file(struct buffer *trace, struct chunker *chunker, struct identity *identity)
{
    identity->ring_size = trace->count - HEADER_SIZE;
    identity->queue_offset = trace->count;

    struct buffer header = {0}, sealed = {0};
    struct summary summary = summarize(&chunker->model);
    summary.last_chunk = chunker->ring.last_sequence;
    header_encode(&header, identity);
    summary_encode(&sealed, &summary);
    memcpy(trace->items, header.items, HEADER_SIZE);
    memcpy(trace->items + SUMMARY_OFFSET, sealed.items, sealed.count);
    free(summary.failure_site);
    vec_free(&header);
    vec_free(&sealed);
}

/* With no clock, nothing orders the histories of two devices, so an address that passed from one
 * to the other may seem to be in both at once. This gives each device addresses of its own. */
static bool part_devices(struct dump *dump)
{
    bool has_several = false;
    vec_each (entry, &dump->entries)
        has_several |= entry->device != dump->entries.items->device;
    if (dump->is_timed || !has_several)
        return false;
    vec_each (entry, &dump->entries)
        entry->address += entry->action == ACTION_OOM ? 0 : (uint64_t)entry->device << DEVICE_SHIFT;
    vec_each (segment, &dump->segments)
        segment->address += (uint64_t)segment->device << DEVICE_SHIFT;
    vec_each (block, &dump->blocks)
        block->address += (uint64_t)block->device << DEVICE_SHIFT;
    return true;
}

static bool write_trace(struct buffer *trace, struct chunker *chunker, struct dump *dump,
                        bool lacks_stacks, struct buffer *problem)
{
    struct past past;
    const char *why = past_rebuild(&past, dump);
    if (!why && past.has_gaps && part_devices(dump)) {
        past_free(&past);
        why = past_rebuild(&past, dump);
    }
    if (why) {
        buffer_printf(problem, "%s", why);
    } else {
        past_measure(&past, &dump->rules);
        tell_facts(chunker, dump, &past, lacks_stacks);
        if (past.opening)
            tell_opening(chunker, dump, &past, trace);
        retell(chunker, dump, &past, past.opening, past.moves.count);
        failures_settle(&chunker->model);
        chunker_flush(chunker, 0, past.moves.count > past.opening);
    }
    past_free(&past);
    return !why;
}

bool snapshot_import(struct buffer *trace, const uint8_t *bytes, size_t size, const char *name,
                     struct buffer *problem)
{
    struct pickle pickle;
    struct dump dump = {0};
    struct chunker *chunker = memory_zeroed(sizeof *chunker);
    struct stacks stacks = {&pickle, chunker_take, .context = chunker,
                            .catalog = &chunker->catalog};
    struct identity identity = {hash_bytes(bytes, min_u64(size, MIB), size), .rank = UNKNOWN,
                                .world_size = UNKNOWN, .job_is_given = true};
    (void)vec_reach(trace, HEADER_SIZE - 1);
    chunker_init(chunker, TRACE_MAX_SIZE, identity.salt, append_chunk, trace);
    bool is_read = pickle_read(&pickle, bytes, size, problem) && dump_read(&dump, &stacks, problem);
    pickle_free(&pickle);
    if (is_read)
        backward_find(&dump, &stacks);
    stacks_free(&stacks);

    is_read = is_read && write_trace(trace, chunker, &dump, stacks.is_full, problem);
    if (is_read) {
        identify(&identity, name);
        identity.rank = dump.rank <= INT32_MAX ? dump.rank : identity.rank;
        identity.start_unix_ns = dump.start_unix_us * 1000;
        finish_file(trace, chunker, &identity);
    }
    identity_free(&identity);
    dump_free(&dump);
    chunker_free(chunker);
    free(chunker);
    return is_read;
}
