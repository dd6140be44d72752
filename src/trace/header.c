#include "trace/header.h"

#include "base/hash.h"
#include "trace/mapped_queue.h"

void header_plan(struct identity *identity, uint64_t size)
{
    identity->ring_size = size - min_u64(size / 8, TAIL_MAX_SIZE) - HEADER_SIZE;
    identity->size_limit = size;
    identity->queue_size = 0;
}

uint64_t header_tail_room(const struct identity *identity)
{
    return identity->size_limit - HEADER_SIZE - identity->ring_size;
}

/* The identity and the summary each end with fields that a trace may lack. Those go through a copy
 * of the codec, so that they read as 0 past the end and do not fail the record. */
static void code_identity(struct codec *codec, struct identity *identity, uint32_t version)
{
    codec_field(codec, identity->salt);
    codec_field(codec, identity->ring_size);
    codec_field(codec, identity->size_limit);
    codec_field(codec, identity->queue_size);
    codec_field(codec, identity->pid);
    codec_field(codec, identity->pid_space);
    codec_field(codec, identity->process_start);
    codec_optional(codec, &identity->rank);
    codec_optional(codec, &identity->world_size);
    codec_field(codec, identity->start_unix_ns);
    codec_field(codec, identity->start_monotonic_ns);
    codec_text(codec, &identity->host);
    codec_text(codec, &identity->job);
    codec_field(codec, identity->job_is_given);
    struct codec rest = *codec;
    struct packing *packing = &identity->packing;
    enum ending ending = packing->ending == ENDED_GONE ? ENDED_UNKNOWN : packing->ending;
    packing->ending = min_u64(codec_value(&rest, ending), ENDED_RUNNING);
    packing->trimming = min_u64(codec_value(&rest, packing->trimming), TRIMMED_TO_TOTALS);
    codec_field(&rest, packing->damage);
    codec_field(&rest, packing->is_packed);
    if (version < 2) /* only a bundle had any of these */
        packing->is_packed = cursor_left(&codec->in);
}

static void code_summary(struct codec *codec, struct summary *summary)
{
    codec_field(codec, summary->last_chunk);
    codec_field(codec, summary->time);
    codec_field(codec, summary->events);
    codec_field(codec, summary->exited);
    codec_optional(codec, &summary->device);
    codec_optional(codec, &summary->peak_allocated);
    codec_optional(codec, &summary->peak_reserved);
    codec_field(codec, summary->failures);
    codec_field(codec, summary->failure_time);
    codec_field(codec, summary->requested);
    codec_field(codec, summary->allocations_since);
    codec_text(codec, &summary->failure_site);
    struct codec rest = *codec;
    codec_field(&rest, summary->host_kill_time);
    summary->gpu_count = min_u64(codec_value(&rest, summary->gpu_count), SUMMARY_GPUS);
    for (size_t i = 0; i < summary->gpu_count; i++) {
        codec_field(&rest, summary->gpus[i].key);
        codec_field(&rest, summary->gpus[i].bytes);
    }
    summary->loss = min_u64(codec_value(&rest, summary->loss), LOSS_EVENTS);
}

uint64_t gpu_key(const char *uuid)
{
    return hash_bytes(uuid, strlen(uuid), 0) >> 40;
}

/* Appends `body` behind its checksum and length. */
static void seal(struct buffer *out, const struct buffer *body)
{
    buffer_varint(out, hash_bytes(body->items, body->count, 0));
    buffer_varint(out, body->count);
    buffer_append(out, body->items, body->count);
}

static struct cursor unseal(const uint8_t *bytes, size_t size, size_t offset)
{
    struct cursor header = cursor_over(bytes, size);
    cursor_take(&header, offset);
    uint64_t checksum = cursor_varint(&header);
    struct cursor body = cursor_take(&header, cursor_varint(&header));
    body.failed = header.failed || checksum != hash_bytes(body.at, cursor_left(&body), 0);
    return body;
}

void header_encode(struct buffer *out, struct identity *identity)
{
    const uint32_t version_and_spare[] = {TRACE_VERSION, 0};
    AUTO_FREE struct buffer body = {0};
    code_identity(&(struct codec){.out = &body}, identity, TRACE_VERSION);
    buffer_append(out, TRACE_MAGIC, VERSION_OFFSET);
    buffer_append(out, version_and_spare, sizeof version_and_spare);
    seal(out, &body);
    ASSERT(out->count <= INDEX_OFFSET);
    (void)vec_reach(out, HEADER_SIZE - 1);
    struct tail_index index = {.offset = HEADER_SIZE};
    index.checksum = tail_index_checksum(&index, identity->salt);
    if (!identity->packing.is_packed)
        memcpy(out->items + INDEX_OFFSET, &index, sizeof index);
}

void summary_encode(struct buffer *out, struct summary *summary)
{
    AUTO_FREE struct buffer body = {0};
    code_summary(&(struct codec){.out = &body}, summary);
    seal(out, &body);
}

const char *header_decode(const uint8_t *bytes, size_t size, struct identity *identity)
{
    uint32_t version;
    if (!size)
        return "the file is empty";
    if (memcmp(bytes, TRACE_MAGIC, min_u64(size, VERSION_OFFSET)) != 0)
        return NOT_A_TRACE;
    if (size < IDENTITY_OFFSET)
        return "the trace is cut short inside its header";
    memcpy(&version, bytes + VERSION_OFFSET, sizeof version);
    if (version > TRACE_VERSION)
        return "the trace has a newer format than this cutrace reads; upgrade cutrace";

    struct codec codec = {.in = unseal(bytes, size, IDENTITY_OFFSET)};
    code_identity(&codec, identity, version);
    if (codec.in.failed && size < HEADER_SIZE)
        return "the trace is cut short inside its header";
    if (codec.in.failed || identity->ring_size > TRACE_MAX_SIZE ||
        identity->size_limit > TRACE_MAX_SIZE || identity->queue_size > 64 * MIB)
        return "the trace's header is damaged";
    return NULL;
}

bool summary_decode(const uint8_t *bytes, size_t size, struct summary *summary)
{
    struct codec codec = {.in = unseal(bytes, size, SUMMARY_OFFSET)};
    if (!codec.in.failed)
        code_summary(&codec, summary);
    return !codec.in.failed;
}

uint64_t header_most_bytes(const struct identity *identity)
{
    return max_u64(HEADER_SIZE + identity->ring_size, identity->size_limit +
                                                          sizeof(struct mapped_queue_header) +
                                                          identity->queue_size);
}

void identity_free(struct identity *identity)
{
    free(identity->host);
    free(identity->job);
}
