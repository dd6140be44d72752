#include "recorder/record/modules.h"

#include "base/hash.h"
#include "base/wakeup.h"
#include "recorder/python/module_calls.h"
#include "recorder/record/labels.h"
#include "recorder/shared/state.h"
#include "recorder/stacks/model_tree.h"
#include "recorder/stacks/stacks.h"

/* A model may be changed, or replaced by one at the same addresses. So its tree is checked again,
 * each time after this many times as long as the last check took. */
enum { CHECK_SHARE = 256 };
/* Past this many, all trees are forgotten, and those in use are read again. */
enum { MOST_MODULES = 1 << 18 };

struct known_tree {
    struct model_tree tree; /* with no nodes once it has been found changed */
    uint64_t next_check;
    const void *root_dict; /* a new root at the old one's address most likely has another */
};

static struct {
    VEC(struct known_tree) trees;
    struct hash_table
        places; /* by a module's address: its tree's position from 1, and its node's */
    size_t added;
} known;

struct place {
    struct known_tree *tree; /* NULL if the module is in none */
    struct tree_node *node;
};

static bool check(struct known_tree *tree)
{
    uint64_t start = now_ns();
    if (!reading_holds(&tree->tree.reading))
        model_tree_free(&tree->tree);
    tree->next_check = start + (now_ns() - start) * CHECK_SHARE;
    return tree->tree.nodes.count;
}

static struct place look_up(const void *module)
{
    uint64_t found = hash_get(&known.places, hash_step(0, (uintptr_t)module));
    struct known_tree *tree = found ? &known.trees.items[(found >> 32) - 1] : NULL;
    return tree && tree->tree.nodes.count
               ? (struct place){tree, &tree->tree.nodes.items[(uint32_t)found]}
               : (struct place){0};
}

static const void *type_of_running(const void *module)
{
    return FIELD(void *, module, python_interpreter()->layout.header + OBJECT_TYPE);
}

/* The tree's reading starts with the place of its root's __dict__, which is alive while it runs. */
static const void *dict_of_root(const struct known_tree *tree)
{
    const struct iovec *slot = tree->tree.reading.places.items;
    return slot ? FIELD(void *, slot->iov_base, 0) : NULL;
}

static struct place find_running(const void *module, uint64_t now)
{
    struct place place = look_up(module);
    if (!place.tree)
        return place;
    bool is_root = place.node == place.tree->tree.nodes.items;
    if (is_root && place.node->type != type_of_running(module)) {
        model_tree_free(&place.tree->tree);
        return (struct place){0};
    }
    bool is_doubtful = now >= place.tree->next_check ||
                       place.node->type != type_of_running(module) ||
                       (is_root && dict_of_root(place.tree) != place.tree->root_dict);
    return !is_doubtful || check(place.tree) ? place : (struct place){0};
}

static void forget_all(void)
{
    vec_each (tree, &known.trees)
        model_tree_free(&tree->tree);
    known.trees.count = known.added = 0;
    hash_clear(&known.places);
}

static void add_tree(const void *root)
{
    if (known.added > MOST_MODULES)
        forget_all();
    struct known_tree *tree = vec_push(&known.trees);
    const struct known_tree *checked = NULL;
    *tree = (struct known_tree){0};
    model_tree_read(&tree->tree, root);
    tree->root_dict = dict_of_root(tree);
    known.added += tree->tree.nodes.count;
    for (size_t i = 0; i < tree->tree.nodes.count; i++) {
        const void *module = tree->tree.nodes.items[i].module;
        struct known_tree *other = look_up(module).tree;
        if (other && other->tree.nodes.count > tree->tree.nodes.count &&
            (other == checked || check(other)))
            checked = other;
        else
            hash_put(&known.places, hash_step(0, (uintptr_t)module), known.trees.count << 32 | i);
    }
}

static uint32_t label_at(struct place place, const void *module)
{
    struct tree_node *node = place.node;
    if (node->label && node->type == type_of_running(module))
        return node->label;
    python_forget_objects();
    node->type = type_of_running(module);
    AUTO_FREE char *class = python_type_name(node->type);
    struct label label = {0};
    if (class)
        model_tree_describe(&place.tree->tree, node, class, &label);
    return node->label = define_label(&label);
}

struct question {
    struct module_calls calls;
    uint32_t label;
};

/* A module that its caller does not list as a child is the root of a tree of its own. */
static void answer(void *argument)
{
    struct question *question = argument;
    const void *const *modules = question->calls.modules;
    uint64_t now = now_ns();
    struct place place = find_running(modules[question->calls.count - 1], now);
    place = place.tree ? find_running(modules[0], now) : place;
    for (size_t i = place.tree ? 0 : question->calls.count; i-- > 0;) {
        if (!find_running(modules[i], now).tree)
            add_tree(modules[i]);
        place = look_up(modules[i]);
    }
    question->label = place.tree ? label_at(place, modules[0]) : 0;
}

uint32_t running_module_label(void)
{
    struct question question;
    if (!this_thread.is_in_module)
        return 0;
    question.label = 0;
    python_module_calls(&question.calls);
    if (question.calls.count)
        stacks_run_locked(answer, &question);
    return question.label;
}
