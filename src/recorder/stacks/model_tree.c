#include "recorder/stacks/model_tree.h"

#include "base/hash.h"

/* A mixture of experts can have a hundred thousand modules. */
enum { MOST_NODES = 1 << 17, DEEPEST = 32 };

struct tree_reader {
    struct model_tree *tree;
    struct hash_table positions; /* by address, from 1 */
};

static bool is_numbered(const struct tree_node *node)
{
    return *node->name && !node->name[strspn(node->name, "0123456789")];
}

/* A ModuleDict's keys may be ids. Those of a list, or of a pipeline's stage, count up by one. */
static bool numbers_count_up(const struct tree_node *children, size_t count)
{
    uint64_t first = 0;
    bool has_first = false;
    for (const struct tree_node *child = children; child < children + count; child++) {
        if (!is_numbered(child))
            continue;
        uint64_t implied = strtoull(child->name, NULL, 10) - child->position;
        if (has_first && implied != first)
            return false;
        first = implied;
        has_first = true;
    }
    return true;
}

/* Two of a class among others, as in Sequential(Linear, GELU, Linear), are no repeated layer.
 * Layers of every class are counted together, since a model may alternate them, or wrap some. */
static void number_layers(struct tree_node *children, size_t count)
{
    if (!numbers_count_up(children, count))
        return;
    CLEANUP(hash_clear) struct hash_table seen = {0};
    uint32_t numbered = 0;
    for (struct tree_node *child = children; child < children + count; child++) {
        uint64_t key = hash_text(0, child->class);
        if (is_numbered(child)) {
            child->layer = numbered++;
            hash_put(&seen, key, hash_get(&seen, key) + 1);
        }
    }
    for (struct tree_node *child = children; child < children + count; child++) {
        uint64_t alike = is_numbered(child) ? hash_get(&seen, hash_text(0, child->class)) : 0;
        child->layers = alike > 2 || (alike == 2 && count == 2) ? numbered : 0;
    }
}

void model_tree_identify(struct tree_node *node)
{
    free(node->class);
    node->class = NULL; /* in case memory runs out */
    node->type = python_type_of(node->module);
    node->class = python_type_name(node->type);
    node->dict_slot = python_dict_slot(node->module);
    node->dict = python_pointer_at(node->dict_slot);
}

static void add_subtree(struct tree_reader *reader, struct tree_node node, size_t depth)
{
    struct model_tree *tree = reader->tree;
    uint64_t key = hash_step(0, (uintptr_t)node.module), known = hash_get(&reader->positions, key);
    if (known || tree->nodes.count == MOST_NODES) {
        if (known)
            tree->nodes.items[known - 1].is_shared = true;
        free(node.name);
        free(node.class);
        return;
    }
    uint32_t index = (uint32_t)tree->nodes.count;
    *vec_push(&tree->nodes) = node;
    hash_put(&reader->positions, key, index + 1);

    AUTO_FREE item_list items = {0};
    AUTO_FREE VEC(struct tree_node) children = {0};
    size_t places = tree->reading.places.count, bytes = tree->reading.bytes.count;
    if (depth < DEEPEST)
        python_attribute_items(&items, node.module, "_modules", &tree->reading);
    /* Most modules have no children, and watching them too would make every check slow. */
    if (!items.count && depth) {
        tree->reading.places.count = places;
        tree->reading.bytes.count = bytes;
    }
    vec_each (item, &items) {
        struct tree_node child = {
            .module = item->value, .parent = index, .position = (uint32_t)(item - items.items)};
        model_tree_identify(&child);
        /* A child may be None. */
        child.name = child.dict_slot && child.class ? python_read_string(item->key) : NULL;
        if (child.name)
            *vec_push(&children) = child;
        else
            free(child.class);
    }
    number_layers(children.items, children.count);
    vec_each (child, &children)
        add_subtree(reader, *child, depth + 1);
}

void model_tree_read(struct model_tree *tree, const void *root)
{
    struct tree_reader reader = {.tree = tree};
    python_forget_objects();
    struct tree_node node = {.module = root};
    model_tree_identify(&node);
    /* Its death shows there, even if it has no children. */
    if (node.dict_slot)
        reading_add(&tree->reading, node.dict_slot, sizeof(void *));
    add_subtree(&reader, node, 0);
    hash_clear(&reader.positions);
}

void model_tree_free(struct model_tree *tree)
{
    vec_each (node, &tree->nodes) {
        free(node->name);
        free(node->class);
    }
    vec_free(&tree->nodes);
    reading_free(&tree->reading);
}

/* torch.compile(model) returns a wrapper that has the model as its only child. */
static const char *model_class(const struct model_tree *tree)
{
    const struct tree_node *root = tree->nodes.items;
    return tree->nodes.count > 1 && strcmp(root[1].name, "_orig_mod") == 0 ? root[1].class
                                                                           : root->class;
}

void model_tree_describe(const struct model_tree *tree, const struct tree_node *node,
                         struct label *label)
{
    const struct tree_node *root = tree->nodes.items, *chain[DEEPEST], *layer = NULL;
    size_t depth = 0;
    if (!node->class)
        return;
    const char *model = model_class(tree);
    label_add_text(label, LABEL_CLASS, node == root && model ? model : node->class);
    for (; node != root; node = &root[node->parent])
        chain[depth++] = node;
    if (!depth)
        return;
    AUTO_FREE struct buffer path = {0};
    uint64_t repeats = 0, names = 0;
    bool is_shared = false;
    for (size_t i = 0; i < depth; i++) {
        const struct tree_node *step = chain[depth - 1 - i];
        buffer_printf(&path, "%s%s", i ? "." : "", step->name);
        repeats |= step->layers && names < 64 ? (uint64_t)1 << names : 0;
        names++;
        for (const char *dot = step->name; (dot = strchr(dot, '.')); dot++) /* setattr allows it */
            names++;
        layer = !layer && step->layers ? step : layer;
        is_shared |= step->is_shared;
    }
    /* A module that several layers share runs in each, whichever its path names. */
    if (layer && !is_shared) {
        label_add_number(label, LABEL_LAYER, layer->layer);
        label_add_number(label, LABEL_LAYERS, layer->layers);
    }
    if (repeats)
        label_add_number(label, LABEL_REPEATS, repeats);
    label_add_text(label, LABEL_MODULE, buffer_string(&path));
    if (model)
        label_add_text(label, LABEL_MODEL, model);
}
