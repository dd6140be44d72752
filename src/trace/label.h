/* A label says what a block is, beyond its size and its stack. An event or a block holds only the
 * label's id, and one EVENT_LABEL defines that id as a row of fields. A field is stored as its
 * number, the length of its value and the value, so a reader can skip one that it does not know. */
#pragma once

#include "base/bytes.h"

enum { MAX_LABEL_SIZE = 256 };

enum label_type { LABEL_NUMBER, LABEL_NUMBERS, LABEL_TEXT };

/* The numbers are stored in traces. Each has a row below, and one in docs/trace-format.md. */
enum label_key { LABEL_SHAPE = 0, LABEL_MODULE = 1, LABEL_LAYER = 2 };

static const struct label_field {
    const char *name; /* in JSON */
    enum label_type type;
    /* Whether a redacted bundle has it. A text is then redacted as a function's name is. */
    bool is_shared;
} label_fields[] = {
    [LABEL_SHAPE] = {"shape", LABEL_NUMBERS, .is_shared = true},
    [LABEL_MODULE] = {"module", LABEL_TEXT, .is_shared = true},
    [LABEL_LAYER] = {"layer", LABEL_NUMBER, .is_shared = true},
};

/* A label that is being built; empty when zeroed. A hook can fill one without allocating. */
struct label {
    size_t size;
    uint8_t bytes[MAX_LABEL_SIZE];
};

/* Each leaves out a field that does not fit. A LABEL_NUMBER has a `count` of 1. */
void label_add_numbers(struct label *label, enum label_key key, const uint64_t *numbers,
                       size_t count);
void label_add_text(struct label *label, enum label_key key, const char *text);

/* One field of a label, read from a trace. */
struct label_value {
    enum label_key key;
    size_t count;
    uint64_t numbers[MAX_LABEL_SIZE];
    char text[4 * MAX_LABEL_SIZE + 1]; /* printable */
};

/* Reads the next field that is known and well formed. Returns false at the label's end. */
bool label_next(struct cursor *label, struct label_value *value);
