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

/* Nothing, if the label does not say. */
static void text_label(struct text *out, const struct catalog *catalog,
                       const struct ranked_label *label)
{
    if (label->reading == AS_SHAPE) {
        struct shape shape = shape_of(catalog, label->id);
        if (shape.state == SHAPE_KNOWN)
            text_shape(out, &shape);
    } else if (label->reading == AS_MODULE) {
        text_module_place(out, "", catalog, label->id);
    } else {
        CLEANUP(holder_free) struct holder holder = holder_of(catalog, label->id);
        text_holder(out, &holder);
    }
}

json_t *labels_encode(const struct labels *labels, const struct catalog *catalog,
                      uint64_t allowance)
{
    static const char *const keys[READINGS] = {"shapes", "modules", "holders"};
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
        CLEANUP(text_free) struct text text = {0};
        text_label(&text, catalog, label);
        if (text.plain.count)
            set(texts[label->reading], format_short("%" PRIu32, label->id).text,
                json_string(text_string(&text)));
        spent += 4 + text.plain.count / 4;
    }
    set(object, "leftOut", quantity(used.count - kept));
    return object;
}

void labels_free(struct labels *labels)
{
    for (size_t i = 0; i < READINGS; i++)
        vec_free(&labels->weights[i]);
}
