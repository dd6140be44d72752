#include "tools/whatif/block_tree.h"

static bool precedes(const struct piece *a, const struct piece *b)
{
    if (a->key != b->key)
        return a->key < b->key;
    if (a->rank != b->rank)
        return a->rank < b->rank;
    /* Only a damaged trace puts two pieces at one address. */
    return a->address != b->address ? a->address < b->address : (uintptr_t)a < (uintptr_t)b;
}

void pieces_insert(struct piece **set, struct piece *piece)
{
    while (*set && (*set)->priority > piece->priority)
        set = &(*set)->children[precedes(*set, piece)];
    struct piece *rest = *set, **ends[2] = {&piece->children[0], &piece->children[1]};
    *set = piece;
    while (rest) {
        bool side = precedes(piece, rest);
        *ends[side] = rest;
        ends[side] = &rest->children[!side];
        rest = *ends[side];
    }
    *ends[0] = *ends[1] = NULL;
}

void pieces_remove(struct piece **set, struct piece *piece)
{
    while (*set != piece)
        set = &(*set)->children[precedes(*set, piece)];
    struct piece *halves[2] = {piece->children[0], piece->children[1]};
    while (halves[0] && halves[1]) {
        bool side = halves[1]->priority > halves[0]->priority;
        *set = halves[side];
        set = &halves[side]->children[!side];
        halves[side] = *set;
    }
    *set = halves[0] ? halves[0] : halves[1];
}

struct piece *pieces_first_from(struct piece *set, uint64_t key)
{
    struct piece *found = NULL;
    for (; set; set = set->children[set->key < key])
        found = set->key < key ? found : set;
    return found;
}

struct piece *pieces_last_below(struct piece *set, uint64_t key)
{
    struct piece *found = NULL;
    for (; set; set = set->children[set->key < key])
        found = set->key < key ? set : found;
    return found;
}

struct piece *pieces_next(struct piece *set, const struct piece *piece)
{
    struct piece *found = NULL;
    while (set) {
        bool is_later = precedes(piece, set);
        found = is_later ? set : found;
        set = set->children[!is_later];
    }
    return found;
}
