/* What labels say of a block, as texts that are each spelled once. */
#pragma once

#include "tools/export/changes.h"

enum fact { FACT_SHAPE, FACT_DTYPE, FACT_MODULE, FACT_HOLDER, FACTS };

/* As the formats name them. */
extern const char *const fact_names[FACTS];

struct facts {
    const struct catalog *catalog;
    struct hash_table holders;
    VEC(char *) texts;
    struct hash_table numbers;     /* of the texts, by their hashes */
    VEC(uint32_t) by_label[FACTS]; /* a text's number plus 1; 0 until it is asked for */
};

/* The numbers of a block's texts. They count from 1, and 0 is a fact that is unknown. */
struct block_facts {
    uint32_t numbers[FACTS];
};

struct facts facts_gather(struct trace *trace, struct window window);
void facts_free(struct facts *facts);

struct block_facts facts_of(struct facts *facts, const struct block *block);

/* Empty for 0. */
static inline const char *facts_text(const struct facts *facts, uint32_t number)
{
    return number ? facts->texts.items[number - 1] : "";
}

/* Equal for equal facts, and 0 if none is known. */
uint64_t block_facts_key(struct block_facts known);
