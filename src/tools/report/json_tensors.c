/* Shapes, modules, holders and uses in a report's JSON. */
#include "tools/report/json_parts.h"

#include "core/pytorch/dtype.h"
#include "core/stacks/naming.h"
#include "tools/output/json_values.h"

static json_t *encode_field(const struct label_value *value)
{
    enum label_type type = label_fields[value->key].type;
    if (value->key == LABEL_DTYPE)
        return text_or_null(dtype_name(value->numbers[0]));
    if (type != LABEL_NUMBERS)
        return type == LABEL_TEXT ? json_string(value->text) : quantity(value->numbers[0]);
    json_t *list = json_array();
    for (size_t i = 0; i < value->count; i++)
        json_array_append_new(list, quantity(value->numbers[i]));
    return list;
}

void set_label(json_t *object, const struct catalog *catalog, uint32_t label, uint32_t module)
{
    struct cursor parts[] = {catalog_label(catalog, label), catalog_label(catalog, module)};
    json_t *fields = NULL;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        for (struct label_value value; label_next(&parts[i], &value);) {
            if (!fields)
                set(object, "label", fields = json_object());
            set(fields, label_fields[value.key].name, encode_field(&value));
        }
    }
}

json_t *encode_shape(const struct shape *shape)
{
    if (!shape || shape->state != SHAPE_KNOWN)
        return NULL;
    CLEANUP(text_free) struct text text = {0};
    json_t *object = json_object();
    text_shape(&text, shape);
    set(object, "text", json_string(text_string(&text)));
    set(object, "dtype", text_or_null(dtype_name(shape->dtype)));
    json_t *least = set_list(object, "least"), *most = set_list(object, "most");
    for (size_t i = 0; i < shape->rank; i++) {
        json_array_append_new(least, quantity(shape->least[i]));
        json_array_append_new(most, quantity(shape->most[i]));
    }
    return object;
}

void set_site_shapes(json_t *sites, const struct catalog *catalog, const site_list *list,
                     const struct evidence *evidence)
{
    CLEANUP(site_shapes_free) struct site_shapes shapes = site_shapes_of(catalog, evidence);
    for (size_t i = 0; i < json_array_size(sites); i++) {
        json_t *object = json_array_get(sites, i);
        struct tensor_sum sum = {0};
        site_shapes_add(&shapes, list->items[i].stack, &sum);
        set(object, "shape",
            sum_describes(&sum, &list->items[i]) ? encode_shape(&sum.shape) : NULL);
        set(object, "shapes_seen", encode_shapes_seen(evidence, list->items[i].stack));
    }
}

json_t *encode_shapes_seen(const struct evidence *evidence, uint32_t stack)
{
    for (size_t i = 0; evidence && i < evidence->varying.count; i++)
        if (evidence->varying.items[i].stack == stack)
            return encode_shape(&evidence->varying.items[i].shapes);
    return NULL;
}

static json_t *add_sum(json_t *list, const struct tensor_sum *sum, enum kind kind)
{
    json_t *object = add_object(list);
    set(object, "bytes", quantity(sum->bytes));
    set(object, "blocks", quantity(sum->blocks));
    set(object, "use", json_string(kind_rows[kind_rows[kind].use].key));
    set(object, "kind", json_string(kind_rows[kind].key));
    set(object, "dtype", text_or_null(dtype_name(sum->shape.dtype)));
    return object;
}

static void set_origin(json_t *object, const struct catalog *catalog, const struct tensor_sum *sum)
{
    CLEANUP(text_free) struct text name = {0};
    if (sum->stack)
        text_site_name(&name, catalog, sum->stack);
    set(object, "shape", encode_shape(&sum->shape));
    set(object, "site", text_or_null(text_string(&name)));
}

static json_t *encode_uses(const struct evidence *evidence)
{
    json_t *object = evidence ? json_object() : NULL;
    for (size_t use = 0; evidence && use < USES; use++)
        set(object, kind_rows[use].key, quantity(evidence->uses[use]));
    return object;
}

static json_t *encode_kinds(const struct catalog *catalog, const struct evidence *evidence)
{
    AUTO_FREE kind_list kinds = kinds_of(catalog, evidence);
    json_t *list = json_array();
    vec_each (row, &kinds)
        add_sum(list, &row->total, row->kind);
    return list;
}

static json_t *encode_modules(const struct catalog *catalog, const struct evidence *evidence)
{
    CLEANUP(modules_free) module_list modules = modules_of(catalog, evidence);
    json_t *list = json_array();
    vec_each (row, &modules) {
        json_t *object = add_sum(list, &row->total, row->kind);
        set(object, "module", json_string(row->name));
        set(object, "model", text_or_null(row->model));
        set(object, "layers", quantity_or_null(row->layers));
        set_origin(object, catalog, &row->total);
    }
    return list;
}

static json_t *encode_holder_of_sum(const struct catalog *catalog, const struct holder_sum *sum)
{
    CLEANUP(holder_free) struct holder holder = holder_of_sum(catalog, sum);
    if (holder.kind == UNKNOWN)
        return NULL;
    CLEANUP(text_free) struct text text = {0};
    json_t *object = json_object();
    text_holder(&text, &holder);
    set(object, "text", json_string(text_string(&text)));
    set(object, "type", json_string(holder_kind_name(holder.kind)));
    set(object, "path", text_or_null(holder.path));
    set(object, "owner", text_or_null(holder.owner));
    set(object, "container", text_or_null(holder.container));
    set(object, "length", quantity(holder.length));
    set(object, "view_bytes", quantity(holder.view_bytes));
    set(object, "view_shape", holder.view_bytes == UNKNOWN ? NULL : encode_shape(&holder.shape));
    return object;
}

json_t *encode_holder(const struct catalog *catalog, uint32_t label)
{
    return encode_holder_of_sum(catalog, &(struct holder_sum){.holder = label});
}

static json_t *encode_holders(const struct catalog *catalog, const struct evidence *evidence)
{
    AUTO_FREE holder_list holders = holders_of(catalog, evidence);
    json_t *list = json_array();
    vec_each (row, &holders) {
        json_t *object = add_sum(list, &row->total, row->kind);
        set(object, "holder", encode_holder_of_sum(catalog, row));
        set(object, "freed", json_boolean(!row->holder));
        set_origin(object, catalog, &row->total);
    }
    return list;
}

static void set_prefixed(json_t *object, const char *prefix, const char *key, json_t *value)
{
    set(object, format_short("%s%s", prefix, key).text, value);
}

void set_uses(const struct encoder *encoder, json_t *object, const char *prefix,
              const struct evidence *evidence)
{
    bool has_sets = evidence && (evidence->sets.count || !evidence->sites.count);
    set_prefixed(object, prefix, "uses", encode_uses(evidence));
    set_prefixed(object, prefix, "kinds",
                 has_sets ? encode_kinds(encoder->catalog, evidence) : NULL);
    if (encoder->is_abridged)
        return;
    set_prefixed(object, prefix, "modules",
                 has_sets ? encode_modules(encoder->catalog, evidence) : NULL);
}

void set_holders(const struct encoder *encoder, json_t *object, const char *prefix,
                 const struct report *report)
{
    enum walk_state state = report ? report_walk(report) : WALK_NONE;
    set_prefixed(object, prefix, "holder_search", text_or_null(walk_state_name(state)));
    if (encoder->is_abridged)
        return;
    set_prefixed(object, prefix, "holders",
                 walk_has_run(state) && report->evidence
                     ? encode_holders(encoder->catalog, report->evidence)
                     : NULL);
}
