#include "tools/export/packets.h"

enum { TRACE_PACKET = 1 };
enum {
    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE = 10,
    PACKET_EVENT = 11,
    PACKET_INTERNED = 12,
    PACKET_FLAGS = 13,
    PACKET_TRACK = 60,
};
enum { STATE_CLEARED = 1, NEEDS_STATE = 2 };
enum { TRACK_UUID = 1, TRACK_NAME = 2, TRACK_PROCESS = 3, TRACK_PARENT = 5, TRACK_COUNTER = 8 };
enum { PROCESS_PID = 1, PROCESS_NAME = 6 };
enum { COUNTER_UNIT = 3, COUNTER_AXIS = 7, UNIT_BYTES = 3 };
enum {
    TRACK_EVENT_ARGUMENT = 4,
    TRACK_EVENT_TYPE = 9,
    TRACK_EVENT_INTERNED_NAME = 10,
    TRACK_EVENT_TRACK = 11,
    TRACK_EVENT_NAME = 23,
    TRACK_EVENT_VALUE = 30,
};
enum { ARGUMENT_NAME = 1 };
enum { ENTRY_NUMBER = 1, ENTRY_TEXT = 2 };

enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };

static void put_number(struct buffer *out, unsigned field, uint64_t number)
{
    buffer_varint(out, field << 3 | WIRE_VARINT);
    buffer_varint(out, number);
}

static void put_text(struct buffer *out, unsigned field, const char *text)
{
    buffer_varint(out, field << 3 | WIRE_BYTES);
    buffer_text(out, text);
}

/* Empties `message`. */
static void put_message(struct buffer *out, unsigned field, struct buffer *message)
{
    buffer_varint(out, field << 3 | WIRE_BYTES);
    buffer_varint(out, message->count);
    buffer_append(out, message->items, message->count);
    message->count = 0;
}

static void write_packet(struct sequence *sequence, unsigned field, uint64_t flags)
{
    put_number(&sequence->packet, PACKET_SEQUENCE, sequence->id);
    put_number(&sequence->packet, PACKET_FLAGS, flags);
    put_message(&sequence->packet, field, &sequence->event);
    if (sequence->interned.count)
        put_message(&sequence->packet, PACKET_INTERNED, &sequence->interned);
    put_message(&sequence->field, TRACE_PACKET, &sequence->packet);
    fwrite(sequence->field.items, 1, sequence->field.count, sequence->file->stream);
    sequence->field.count = 0;
    sequence->file->records++;
}

static uint64_t new_track(struct sequence *sequence)
{
    uint64_t track = ++sequence->file->tracks;
    put_number(&sequence->event, TRACK_UUID, track);
    return track;
}

void sequence_begin(struct sequence *sequence, uint64_t pid, const char *name)
{
    sequence->process_track = new_track(sequence);
    put_number(&sequence->field, PROCESS_PID, pid);
    put_text(&sequence->field, PROCESS_NAME, name);
    put_message(&sequence->event, TRACK_PROCESS, &sequence->field);
    write_packet(sequence, PACKET_TRACK, STATE_CLEARED);
}

void sequence_free(struct sequence *sequence)
{
    vec_free(&sequence->event);
    vec_free(&sequence->interned);
    vec_free(&sequence->field);
    vec_free(&sequence->packet);
}

uint64_t sequence_add_track(struct sequence *sequence, const char *name)
{
    uint64_t track = new_track(sequence);
    put_text(&sequence->event, TRACK_NAME, name);
    put_number(&sequence->event, TRACK_PARENT, sequence->process_track);
    write_packet(sequence, PACKET_TRACK, NEEDS_STATE);
    return track;
}

uint64_t sequence_add_counter(struct sequence *sequence, const char *name, const char *scale)
{
    put_number(&sequence->field, COUNTER_UNIT, UNIT_BYTES);
    put_text(&sequence->field, COUNTER_AXIS, scale);
    put_message(&sequence->event, TRACK_COUNTER, &sequence->field);
    return sequence_add_track(sequence, name);
}

void sequence_intern(struct sequence *sequence, enum interned table, uint64_t number,
                     const char *text)
{
    put_number(&sequence->field, ENTRY_NUMBER, number);
    put_text(&sequence->field, ENTRY_TEXT, text);
    put_message(&sequence->interned, table, &sequence->field);
}

void sequence_name(struct sequence *sequence, const char *name)
{
    put_text(&sequence->event, TRACK_EVENT_NAME, name);
}

void sequence_interned_name(struct sequence *sequence, uint64_t number)
{
    put_number(&sequence->event, TRACK_EVENT_INTERNED_NAME, number);
}

void sequence_argument(struct sequence *sequence, uint64_t name, enum argument_type type,
                       uint64_t value)
{
    put_number(&sequence->field, ARGUMENT_NAME, name);
    put_number(&sequence->field, type, value);
    put_message(&sequence->event, TRACK_EVENT_ARGUMENT, &sequence->field);
}

void sequence_event(struct sequence *sequence, enum packet_type type, uint64_t track, uint64_t time)
{
    put_number(&sequence->event, TRACK_EVENT_TYPE, type);
    put_number(&sequence->event, TRACK_EVENT_TRACK, track);
    put_number(&sequence->packet, PACKET_TIMESTAMP, sequence->start_ns + time * 1000);
    write_packet(sequence, PACKET_EVENT, NEEDS_STATE);
}

void sequence_count(struct sequence *sequence, uint64_t track, uint64_t time, uint64_t value)
{
    put_number(&sequence->event, TRACK_EVENT_VALUE, value);
    sequence_event(sequence, COUNTER, track, time);
}
