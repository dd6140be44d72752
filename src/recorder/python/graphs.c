#include "recorder/python/graphs.h"

#include "base/hash.h"
#include "recorder/python/objects.h"

enum {
    LONGEST_PATH = 4096,
    LONGEST_TRACE = 64 * 1024,
    LONGEST_CODE = 16 * 1024 * 1024,
    MOST_NODES = 1 << 17,
};

/* A graph runs from top to bottom, so its frames come together and one graph is enough. */
static struct {
    uint64_t identity;
    VEC(struct line_node {
        const void *node;
        uint64_t name;
    })
    lines;
} known;

/* Of the innermost frame that runs `code`; NULL unless the method `name` of its class is that. */
static const void *self_of(const void *code, const char *name)
{
    const struct python_layout *layout = &python_interpreter()->layout;
    const void *frame = python_own_frame();
    while (frame && (FIELD(uintptr_t, frame, layout->code) & ~CODE_TAG_BITS) != (uintptr_t)code)
        frame = FIELD(void *, frame, layout->back);
    if (!frame)
        return NULL;
    python_forget_objects();
    const void *self = (void *)((uintptr_t)peek_pointer(frame, layout->locals) & ~CODE_TAG_BITS);
    if (python_type_of(self) == python_interpreter()->cell_type)
        self = peek_pointer(self, layout->header + CELL_CONTENTS);
    return python_own_method(self, name).code == code ? self : NULL;
}

/* 0 if it has none. */
static uint64_t hash_name(const void *node)
{
    AUTO_FREE char *name = python_read_text(python_attribute(node, "name"), LONGEST_PATH);
    return name && *name ? hash_text(1, name) : 0;
}

/* False if the list is broken, or if two nodes have one name, since fx then renames them in the
 * code. */
static bool index_nodes(struct hash_table *nodes, const void *graph)
{
    const void *root = python_attribute(graph, "_root"), *node = root;
    while ((node = python_attribute(node, "_next")) && node != root && nodes->count < MOST_NODES) {
        uint64_t name = hash_name(node);
        if (!name || hash_get(nodes, name))
            return false;
        hash_put(nodes, name, (uintptr_t)node);
    }
    return node == root;
}

/* A node's line is `name = ...`, or `name : type = ...`. */
static void learn_lines(const void *module)
{
    AUTO_FREE char *code = python_read_text(python_attribute(module, "_code"), LONGEST_CODE);
    struct hash_table nodes = {0};
    vec_free(&known.lines);
    char *rest = code && index_nodes(&nodes, python_attribute(module, "_graph")) ? code : NULL;
    for (char *line; (line = strsep(&rest, "\n"));) {
        line += strspn(line, " ");
        char *end = line + strcspn(line, " :");
        bool is_assigned = starts_with(end, " = ") || starts_with(end, " : ") || *end == ':';
        *end = '\0';
        uint64_t name = hash_text(1, line);
        *vec_push(&known.lines) =
            (struct line_node){is_assigned ? (void *)hash_get(&nodes, name) : NULL, name};
    }
    hash_clear(&nodes);
}

char *graph_trace_of_fx(const void *forward, const char *file, uint32_t line)
{
    const void *module = self_of(forward, "forward");
    if (!module)
        return NULL;
    uint64_t identity = hash_text((uintptr_t)module, file);
    if (known.identity != identity)
        learn_lines(module);
    known.identity = identity;
    if (!line || line > known.lines.count)
        return NULL;
    struct line_node found = known.lines.items[line - 1];
    if (hash_name(found.node) != found.name) /* the graph may have changed since */
        return NULL;
    return python_read_text(python_dict_value(python_attribute(found.node, "meta"), "stack_trace"),
                            LONGEST_TRACE);
}

/* The map is a sorted list of (first line, trace). */
static uint32_t first_line(const void *map, size_t index)
{
    return python_small_integer(python_item(python_item(map, index), 0));
}

char *graph_trace_of_inductor(const void *call, const char *file, uint32_t previous, uint32_t first,
                              uint32_t last)
{
    const void *graph = self_of(call, "__call__");
    AUTO_FREE char *key = python_read_string(python_attribute(graph, "cache_key"));
    if (!key || !*key || !starts_with(path_leaf(file), key))
        return NULL;
    const void *map = python_attribute(graph, "cache_linemap");
    size_t after = 0;
    for (size_t end = python_item_count(map); after < end;) {
        size_t middle = after + (end - after) / 2;
        if (first_line(map, middle) <= last)
            after = middle + 1;
        else
            end = middle;
    }
    uint32_t start = after ? first_line(map, after - 1) : 0;
    if (start <= previous || start > first)
        return NULL;
    return python_read_text(python_item(python_item(map, after - 1), 1), LONGEST_TRACE);
}

bool graph_process_imported(const void *call, const char *file)
{
    const void *globals = python_own_method(self_of(call, "__call__"), "__call__").globals;
    const void *sys = python_attribute(python_dict_value(globals, "os"), "sys");
    AUTO_FREE item_list modules = {0};
    python_dict_items(&modules, python_attribute(sys, "modules"));
    vec_each (module, &modules) {
        AUTO_FREE char *own =
            python_read_text(python_attribute(module->value, "__file__"), LONGEST_PATH);
        if (own && strcmp(own, file) == 0)
            return true;
    }
    return false;
}
