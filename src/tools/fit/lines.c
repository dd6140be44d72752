#include "tools/fit/lines.h"

#include "core/labels/shape.h"

/* A block of no known shape counts as a row of bytes. */
static struct shape shape_or_bytes(const struct trial *trial, const struct trial_block *block)
{
    return block->is_rounded ? (struct shape){.rank = 1, .most = {block->bytes}}
                             : shape_of(&trial->trace.catalog, block->label);
}

static uint64_t key_of(uint64_t line_key, const struct shape *shape)
{
    return hash_bytes(shape->most, shape->rank * sizeof *shape->most, line_key + shape->dtype);
}

static void list_shapes(struct hash_table *shapes, const struct trial *trial)
{
    CLEANUP(hash_clear) struct hash_table listed = {0};
    vec_each (block, &trial->blocks) {
        if (hash_get(&listed, block_likeness(block)))
            continue;
        struct shape shape = shape_or_bytes(trial, block);
        hash_put(shapes, key_of(trial->sites.items[block->site].line_key, &shape), true);
        hash_put(&listed, block_likeness(block), true);
    }
}

/* `scaled` is a dimension, or the rank for none. */
static bool all_have(struct line_index *index, uint64_t line_key, struct shape shape, size_t scaled)
{
    uint64_t size = index->trials[index->last].size;
    uint64_t whole = scaled < shape.rank ? shape.most[scaled] : 0;
    if (whole % size)
        return false;
    for (size_t i = 0; i < index->last; i++) {
        const struct trial *trial = &index->trials[i];
        if (!index->shapes[i].count)
            list_shapes(&index->shapes[i], trial);
        if (whole)
            shape.most[scaled] = whole / size * trial->size;
        if (!trial_is_special(trial) && !hash_get(&index->shapes[i], key_of(line_key, &shape)))
            return false;
    }
    return true;
}

bool fit_by_line(struct line_index *index, const struct trial_block *block, struct curve *curve)
{
    const struct trial *trial = &index->trials[index->last];
    struct shape shape = shape_or_bytes(trial, block);
    for (size_t scaled = 0; scaled <= shape.rank; scaled++) {
        if (!all_have(index, trial->sites.items[block->site].line_key, shape, scaled))
            continue;
        *curve = scaled < shape.rank
                     ? (struct curve){{0, (double)block->bytes / (double)trial->size}}
                     : (struct curve){{(double)block->bytes}};
        return true;
    }
    return false;
}

void line_index_free(struct line_index *index)
{
    for (size_t i = 0; i < index->last; i++)
        hash_clear(&index->shapes[i]);
}
