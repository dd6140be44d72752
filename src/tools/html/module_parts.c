#include "tools/html/module_parts.h"

#include "core/labels/module.h"
#include "tools/output/json_values.h"

uint32_t module_parts_find(struct module_parts *parts, const struct catalog *catalog,
                           uint32_t label)
{
    CLEANUP(module_free) struct module_name module = module_of(catalog, label);
    AUTO_FREE char *name = module_spelled(&module, MODULE_PART);
    if (!name)
        return 0;
    uint64_t key = hash_text(hash_text(0, name), module.model ? module.model : "");
    uint64_t part = hash_get(&parts->numbers, key);
    if (!part) {
        *vec_push(&parts->examples) = label;
        hash_put(&parts->numbers, key, part = parts->examples.count);
    }
    *vec_reach(&parts->of_labels, label) = (uint32_t)part + 1;
    return (uint32_t)part;
}

void module_part_describe(json_t *band, const struct module_parts *parts,
                          const struct catalog *catalog, const struct labels *labels, uint32_t part,
                          struct buffer *data)
{
    CLEANUP(module_free)
    struct module_name module = module_of(catalog, parts->examples.items[part - 1]);
    AUTO_FREE char *name = module_spelled(&module, MODULE_PART);
    struct column members = {0};
    for (size_t id = 0; id < min_u64(parts->of_labels.count, labels->weights[AS_MODULE].count);
         id++)
        if (parts->of_labels.items[id] == part + 1 && labels->weights[AS_MODULE].items[id])
            column_add(&members, id);
    set(band, "name", json_string(name));
    set(band, "model", text_or_null(module.model));
    set(band, "modules", column_finish(&members, data));
}

void module_parts_free(struct module_parts *parts)
{
    vec_free(&parts->of_labels);
    vec_free(&parts->examples);
    hash_clear(&parts->numbers);
}
