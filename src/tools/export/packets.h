/* Perfetto's packets for track events. The field numbers are those of its perfetto_trace.proto. */
#pragma once

#include "tools/export/export.h"

enum packet_type { SLICE_BEGIN = 1, SLICE_END = 2, INSTANT = 3, COUNTER = 4 };

/* The tables of texts that a sequence of packets names by number. */
enum interned { INTERNED_NAME = 2, INTERNED_ARGUMENT = 3, INTERNED_TEXT = 29 };

enum argument_type { ARGUMENT_NUMBER = 3, ARGUMENT_ADDRESS = 7, ARGUMENT_TEXT = 17 };

/* The packets of one process. */
struct sequence {
    struct export_file *file;
    uint64_t id;
    uint64_t start_ns; /* of the trace's time 0 */
    uint64_t process_track;
    /* The parts of the next packet, and room to wrap them in. */
    struct buffer event, interned, field, packet;
};

void sequence_begin(struct sequence *sequence, uint64_t pid, const char *name);
void sequence_free(struct sequence *sequence);

/* These return the new track. Counters of one `scale` share their axis. */
uint64_t sequence_add_track(struct sequence *sequence, const char *name);
uint64_t sequence_add_counter(struct sequence *sequence, const char *name, const char *scale);

/* These add to the next event. Numbers of interned texts start at 1. */
void sequence_intern(struct sequence *sequence, enum interned table, uint64_t number,
                     const char *text);
void sequence_name(struct sequence *sequence, const char *name);
void sequence_interned_name(struct sequence *sequence, uint64_t number);
void sequence_argument(struct sequence *sequence, uint64_t name, enum argument_type type,
                       uint64_t value);

void sequence_event(struct sequence *sequence, enum packet_type type, uint64_t track,
                    uint64_t time);
void sequence_count(struct sequence *sequence, uint64_t track, uint64_t time, uint64_t value);
