/* A model's modules with their names, as named_modules() would give them, read without the GIL. */
#pragma once

#include "recorder/python/objects.h"
#include "trace/label.h"

struct tree_node {
    const void *module, *type;
    char *name; /* in its parent; NULL for the root */
    char *class;
    uint32_t parent;
    uint32_t layer, layers; /* among its parent's numbered children of its class; 0 if no repeats */
    bool is_shared;         /* it has another parent, or another name, too */
    uint32_t label;         /* for the tree's user to keep */
};

struct model_tree {
    VEC(struct tree_node) nodes; /* the root first, and each before its children */
    struct reading reading;
};

/* Needs the lock for objects.h. Where the objects cannot be read, the tree has only its root. */
void model_tree_read(struct model_tree *tree, const void *root);
void model_tree_free(struct model_tree *tree);
/* `class` is the module's class now: FSDP and parametrizations change that. */
void model_tree_describe(const struct model_tree *tree, const struct tree_node *node,
                         const char *class, struct label *label);
