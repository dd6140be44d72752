#include "tools/html/labels.h"

#include "core/labels/holder.h"
#include "core/labels/module.h"
#include "tools/output/json_values.h"

void labels_use(struct labels *labels, const struct catalog *catalog, enum label_reading reading,
                uint32_t label, uint64_t weight)
{
    if (!label || label >= catalog->labels.count)
        return;
    uint64_t *most = vec_reach(&labels->weights[reading], label);
    *most = max_u64(*most, max_u64(weight, 1));
}

struct ranked_label {
    uint64_t weight;
    uint32_t id;
    enum label_reading reading;
};

static int heaviest_first(const void *left, const void *right)
{
    const struct ranked_label *a = left, *b = right;
    return a->weight != b->weight ? compare_u64(b->weight, a->weight) : compare_u64(a->id, b->id);
}

static json_t *encode_shape(const struct catalog *catalog, uint32_t label)
{
    struct shape shape = shape_of(catalog, label);
    CLEANUP(text_free) struct text text = {0};
    if (shape.state != SHAPE_KNOWN)
        return NULL;
    text_shape(&text, &shape);
    return json_string(text_string(&text));
}

static json_t *encode_module(const struct catalog *catalog, uint32_t label)
{
    CLEANUP(module_free) struct module_name module = module_of(catalog, label);
    AUTO_FREE char *path = module_spelled(&module, MODULE_EXACT);
    AUTO_FREE char *folded = module_spelled(&module, MODULE_FOLDED);
    CLEANUP(text_free) struct text place = {0};
    if (!path)
        return NULL;
    text_module_place(&place, "", catalog, label);
    return json_pack("{ss ss ss ss* ss*}", "place", text_string(&place), "path", path, "folded",
                     folded, "className", module.class, "model", module.model);
}

static json_t *encode_holder(const struct catalog *catalog, uint32_t label)
{
    CLEANUP(holder_free) struct holder holder = holder_of(catalog, label);
    CLEANUP(text_free) struct text text = {0};
    text_holder(&text, &holder);
    return json_pack("{ss ss* si}", "text", text_string(&text), "path", holder.path, "role",
                     (int)holder.role);
}

json_t *labels_encode(const struct labels *labels, const struct catalog *catalog,
                      uint64_t allowance)
{
    static const char *const keys[READINGS] = {"shapes", "modules", "holders"};
    static json_t *(*const encoders[READINGS])(const struct catalog *, uint32_t) = {
        encode_shape, encode_module, encode_holder};
    AUTO_FREE VEC(struct ranked_label) used = {0};
    json_t *object = json_object(), *texts[READINGS];
    for (enum label_reading reading = 0; reading < READINGS; reading++) {
        set(object, keys[reading], texts[reading] = json_object());
        for (uint32_t id = 0; id < labels->weights[reading].count; id++)
            if (labels->weights[reading].items[id])
                *vec_push(&used) =
                    (struct ranked_label){labels->weights[reading].items[id], id, reading};
    }
    vec_sort(&used, heaviest_first);
    size_t kept = 0;
    for (uint64_t spent = 0; kept < used.count && spent < allowance; kept++) {
        const struct ranked_label *label = &used.items[kept];
        json_t *value = encoders[label->reading](catalog, label->id);
        if (value)
            set(texts[label->reading], format_short("%" PRIu32, label->id).text, value);
        spent += 4 + (value ? json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY) / 4 : 0);
    }
    set(object, "leftOut", quantity(used.count - kept));
    return object;
}

void labels_free(struct labels *labels)
{
    for (size_t i = 0; i < READINGS; i++)
        vec_free(&labels->weights[i]);
}
