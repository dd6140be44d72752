/* A model's modules with their names, as named_modules() would give them, read without the GIL. */
#pragma once

#include "recorder/python/objects.h"
#include "trace/label.h"

struct tree_node {
    const void *module, *type;
    const void *dict_slot, *dict; /* where its __dict__ is kept, or NULL; and what was there */
    char *name;                   /* in its parent; NULL for the root */
    char *class;
    uint32_t parent;
    uint32_t position;      /* among its parent's children, even those that are None */
    uint32_t layer, layers; /* among its parent's numbered children; no layers if it is no repeat */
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
/* Reads the node's type, class and __dict__, again if need be: FSDP and parametrizations change a
 * module's class. */
void model_tree_identify(struct tree_node *node);
/* Leaves the label empty if not even the class is known. */
void model_tree_describe(const struct model_tree *tree, const struct tree_node *node,
                         struct label *label);
