/* The pieces that a segment is cut into, and ordered sets of them. */
#pragma once

#include "base/memory.h"

enum piece_state { PIECE_FREE, PIECE_UNMAPPED, PIECE_TAKEN, PIECE_PENDING };

struct piece {
    uint64_t key;  /* a set is ordered by key, then rank, then address */
    uint64_t rank; /* its segment's */
    uint64_t address, size;
    struct piece *children[2];    /* in its set, a treap */
    struct piece *before, *after; /* in its segment */
    uint64_t base;                /* where its segment starts */
    uint32_t priority, pool;
    enum piece_state state;
};

void pieces_insert(struct piece **set, struct piece *piece);
void pieces_remove(struct piece **set, struct piece *piece);

/* Each returns NULL if there is no such piece. */
struct piece *pieces_first_from(struct piece *set, uint64_t key);
struct piece *pieces_last_below(struct piece *set, uint64_t key);
struct piece *pieces_next(struct piece *set, const struct piece *piece);
