#include "tools/export/facts.h"

#include "core/labels/holder.h"
#include "core/labels/module.h"
#include "core/pytorch/dtype.h"
#include "tools/export/holders.h"

const char *const fact_names[FACTS] = {"shape", "dtype", "module", "holder"};

struct facts facts_gather(struct trace *trace, struct window window)
{
    return (struct facts){&trace->catalog, .holders = holders_gather(trace, window)};
}

void facts_free(struct facts *facts)
{
    vec_each (text, &facts->texts)
        free(*text);
    vec_free(&facts->texts);
    for (enum fact fact = 0; fact < FACTS; fact++)
        vec_free(&facts->by_label[fact]);
    hash_clear(&facts->numbers);
    hash_clear(&facts->holders);
}

static void spell(struct text *out, const struct catalog *catalog, enum fact fact, uint32_t label)
{
    struct shape shape = shape_of(catalog, label);
    if (fact == FACT_SHAPE && shape.state == SHAPE_KNOWN) {
        text_shape(out, &shape);
    } else if (fact == FACT_DTYPE && dtype_name(shape.dtype)) {
        text_add(out, "%s", dtype_name(shape.dtype));
    } else if (fact == FACT_MODULE) {
        CLEANUP(module_free) struct module_name module = module_of(catalog, label);
        AUTO_FREE char *name = module_spelled(&module, MODULE_EXACT);
        text_add(out, "%s", name ? name : "");
    } else if (fact == FACT_HOLDER) {
        CLEANUP(holder_free) struct holder holder = holder_of(catalog, label);
        text_holder(out, &holder);
    }
}

static uint32_t number_of(struct facts *facts, const char *text)
{
    uint64_t key = hash_text(0, text);
    if (*text && !hash_get(&facts->numbers, key)) {
        *vec_push(&facts->texts) = memory_strdup(text);
        hash_put(&facts->numbers, key, facts->texts.count);
    }
    return (uint32_t)hash_get(&facts->numbers, key);
}

static uint32_t look_up(struct facts *facts, enum fact fact, uint32_t label)
{
    if (!label || label > HOLDER_NOT_FOUND)
        return 0;
    /* No label is numbered 0, so its place serves for the number that is past them all. */
    uint32_t *known = vec_reach(&facts->by_label[fact], label % HOLDER_NOT_FOUND);
    if (*known)
        return *known - 1;
    struct cursor fields = catalog_label(facts->catalog, label);
    if (!cursor_left(&fields) && label != HOLDER_NOT_FOUND)
        return 0; /* a later epoch may yet define it */
    CLEANUP(text_free) struct text text = {0};
    spell(&text, facts->catalog, fact, label);
    *known = number_of(facts, text_string(&text)) + 1;
    return *known - 1;
}

struct block_facts facts_of(struct facts *facts, const struct block *block)
{
    /* A segment outlives the tensor that it was taken for. */
    if (block->role == ROLE_SEGMENT)
        return (struct block_facts){0};
    uint32_t holder = holders_find(&facts->holders, block);
    uint32_t dtype = look_up(facts, FACT_DTYPE, block->label);
    return (struct block_facts){{[FACT_SHAPE] = look_up(facts, FACT_SHAPE, block->label),
                                 [FACT_DTYPE] = dtype ? dtype : look_up(facts, FACT_DTYPE, holder),
                                 [FACT_MODULE] = look_up(facts, FACT_MODULE, block->module),
                                 [FACT_HOLDER] = look_up(facts, FACT_HOLDER, holder)}};
}

uint64_t block_facts_key(struct block_facts known)
{
    uint64_t key = 0;
    for (enum fact fact = 0; fact < FACTS; fact++)
        if (known.numbers[fact])
            key = hash_step(key, (uint64_t)known.numbers[fact] * FACTS + fact);
    return key;
}
