#include "core/labels/shape.h"

#include "base/hash.h"
#include "core/pytorch/dtype.h"

struct shape shape_of(const struct catalog *catalog, uint32_t label)
{
    struct cursor fields = catalog_label(catalog, label), sizes = label_find(fields, LABEL_SHAPE);
    struct shape shape = {.dtype = label_number(fields, LABEL_DTYPE)};
    for (; cursor_left(&sizes) && shape.rank < MAX_RANK; shape.rank++)
        shape.least[shape.rank] = shape.most[shape.rank] = cursor_varint(&sizes);
    shape.state = sizes.failed || cursor_left(&sizes) ? SHAPE_UNKNOWN : SHAPE_KNOWN;
    return shape;
}

void shape_merge(struct shape *into, const struct shape *shape)
{
    if (into->state == SHAPE_EMPTY || shape->state == SHAPE_EMPTY) {
        *into = into->state == SHAPE_EMPTY ? *shape : *into;
        return;
    }
    if (shape->state != SHAPE_KNOWN || into->dtype != shape->dtype || into->rank != shape->rank)
        into->state = SHAPE_UNKNOWN;
    into->dtype = into->dtype == shape->dtype ? into->dtype : UNKNOWN;
    for (size_t i = 0; i < into->rank; i++) {
        into->least[i] = min_u64(into->least[i], shape->least[i]);
        into->most[i] = max_u64(into->most[i], shape->most[i]);
    }
}

uint64_t shape_key(const struct shape *shape)
{
    uint64_t key = 0;
    for (size_t i = 0; i < shape->rank; i++)
        key += shape->most[i] == 1 ? 0 : hash_step(0, shape->most[i]);
    return shape->state == SHAPE_KNOWN ? hash_step(1, key) : 0;
}

bool shape_varies(const struct shape *shape)
{
    return shape->state == SHAPE_KNOWN &&
           memcmp(shape->least, shape->most, shape->rank * sizeof *shape->most) != 0;
}

void text_shape(struct text *out, const struct shape *shape)
{
    ASSERT(shape->state == SHAPE_KNOWN);
    text_add(out, "%s[", dtype_name(shape->dtype) ? dtype_name(shape->dtype) : "tensor");
    for (size_t i = 0; i < shape->rank; i++) {
        text_add(out, "%s%" PRIu64, i ? "," : "", shape->least[i]);
        if (shape_varies_in(shape, i))
            text_add(out, "..%" PRIu64, shape->most[i]);
    }
    text_add(out, "]");
}
