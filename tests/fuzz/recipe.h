/* A trace without its checksums and compression, so that a changed byte reaches the decoders.
 * It is pieces with a separator between them, and each starts with a letter for what it holds. */
#pragma once

#define RECIPE_SEPARATOR "\xfe\n--"

enum piece {
    PIECE_IDENTITY = 'I',   /* the body of one, from the field after the queue's size */
    PIECE_SUMMARY = 'S',    /* the body of one */
    PIECE_BATCH = 'B',      /* decompressed */
    PIECE_CHECKPOINT = 'C', /* decompressed */
    PIECE_EVENTS = 'E',     /* each a struct event and its payload, for the recorder to encode */
    PIECE_TAIL = 'T',       /* the same, for the tail */
    PIECE_QUEUED = 'Q',     /* the same, for a mapped queue, which takes the tail's place */
    PIECE_EPOCH = 'K',      /* the recorder's checkpoint, folded if anything follows the letter */
    PIECE_GAP = 'G',        /* a lost chunk */
};
