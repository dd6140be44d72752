/* Writes a pickle, with only the opcodes that the unpickler of PyTorch's viewer knows. */
#pragma once

#include "base/hash.h"
#include "core/stacks/stack.h"
#include "tools/export/facts.h"
#include "tools/pickle/opcodes.h"

#include <stdio.h>

/* Words, frames, stacks and facts are written once, and after that by their place in the memo. */
struct pickler {
    FILE *stream;
    struct buffer out;
    uint32_t memo_count;
    struct hash_table words; /* by address; all of these hold a place plus 1 */
    VEC(uint32_t) frames, stacks;
    struct hash_table descriptions, described_stacks; /* by a block's facts; and its stack */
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
/* The same, after a frame for each of a block's facts. Nothing else of a block at the end is shown
 * by all of PyTorch's viewers. */
void pickler_described_frames_field(struct pickler *pickler, const struct facts *facts,
                                    struct block_facts known, uint32_t stack);
/* "user_metadata": the facts as one text, if any is known. An entry has them there, since a list of
 * frames for each new shape would take many times the room. */
void pickler_metadata_field(struct pickler *pickler, const struct facts *facts,
                            struct block_facts known);
