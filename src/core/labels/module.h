/* The nn.Module in whose forward pass a tensor was made, as its label gives it. */
#pragma once

#include "base/text.h"
#include "core/stacks/catalog.h"

/* Each text is NULL where it is unknown. A model's outermost module has only its class. */
struct module_name {
    char *class, *path, *model;
    uint64_t repeats;       /* as LABEL_REPEATS */
    uint64_t layer, layers; /* from 0, and how many; 0 outside any repeated layer */
};

struct module_name module_of(const struct catalog *catalog, uint32_t label);
void module_free(struct module_name *module);

enum module_form {
    MODULE_EXACT,  /* "model.layers.13.mlp.up_proj" */
    MODULE_FOLDED, /* "model.layers.*.mlp.up_proj" */
    MODULE_PART,   /* "model.layers.*.mlp": no deeper than a repeated layer's own children */
};

/* Its path without the names that wrappers add, or else its class. A new string, or NULL. */
char *module_spelled(const struct module_name *module, enum module_form form);
/* "in layer 14 of 16 (model.layers.13.mlp)", "in lm_head", or nothing. `before` precedes it. */
void text_module_place(struct text *out, const char *before, const struct catalog *catalog,
                       uint32_t label);
