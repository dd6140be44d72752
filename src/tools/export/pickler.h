/* Writes a pickle, with only the opcodes that the unpickler of PyTorch's viewer knows. */
#pragma once

#include "base/hash.h"
#include "core/stacks/stack.h"
#include "tools/pickle/opcodes.h"

#include <stdio.h>

/* Words, frames and stacks are written once, and after that by their place in the memo. */
struct pickler {
    FILE *stream;
    struct buffer out;
    uint32_t memo_count;
    struct hash_table words; /* by address; these three hold a place plus 1 */
    VEC(uint32_t) frames, stacks;
};

void pickler_begin(struct pickler *pickler, FILE *stream);
void pickler_end(struct pickler *pickler);

void pickler_op(struct pickler *pickler, enum opcode opcode);
void pickler_number(struct pickler *pickler, uint64_t number);
void pickler_text(struct pickler *pickler, const char *text);
/* `word` is a constant. */
void pickler_word(struct pickler *pickler, const char *word);

/* A dict is its opening, then a key and a value for each field, then its close. */
void pickler_open_dict(struct pickler *pickler);
void pickler_close_dict(struct pickler *pickler);
void pickler_number_field(struct pickler *pickler, const char *key, uint64_t number);
void pickler_word_field(struct pickler *pickler, const char *key, const char *word);
void pickler_bool_field(struct pickler *pickler, const char *key, bool value);
/* "frames": a stack, innermost first. */
void pickler_frames_field(struct pickler *pickler, const struct catalog *catalog, uint32_t stack);
