/* The lines, sites, stacks and labels that a page's blocks refer to. */
#pragma once

#include "base/hash.h"
#include "core/stacks/catalog.h"
#include "tools/html/module_parts.h"

struct stack_use {
    uint32_t line; /* plus one; 0 until it is asked for */
    uint64_t weight;
};

/* A site's place by its frames' ids, since the catalog's frames move. `under` may be 0. */
struct line_frames {
    uint32_t frame, under;
};

/* Line 0 is the unknown one. */
struct names {
    const struct catalog *catalog;
    VEC(struct stack_use) stacks;
    VEC(struct line_frames) line_frames; /* of lines 1 and up */
    struct hash_table lines;
    struct labels labels;
    struct module_parts parts;
};

uint32_t names_find_line(struct names *names, uint32_t stack);

/* The line that a stack counts under, which has a colour and a row of its own. */
static inline uint32_t names_line(struct names *names, uint32_t stack)
{
    uint32_t known = stack < names->stacks.count ? names->stacks.items[stack].line : 0;
    return known ? known - 1 : names_find_line(names, stack);
}

/* Asks for a stack to be in the page. The heaviest are kept if not all fit. */
void names_use(struct names *names, uint32_t stack, uint64_t weight);
json_t *names_line_text(const struct names *names, uint32_t line);
/* Keeps to about `allowance` bytes. */
json_t *names_encode(struct names *names, struct buffer *data, uint64_t allowance);
void names_free(struct names *names);
