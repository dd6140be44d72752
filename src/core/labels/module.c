#include "core/labels/module.h"

#include <ctype.h>

struct module_name module_of(const struct catalog *catalog, uint32_t label)
{
    struct cursor fields = catalog_label(catalog, label);
    struct module_name module = {
        label_text(fields, LABEL_CLASS),   label_text(fields, LABEL_MODULE),
        label_text(fields, LABEL_MODEL),   known_or_zero(label_number(fields, LABEL_REPEATS)),
        label_number(fields, LABEL_LAYER), known_or_zero(label_number(fields, LABEL_LAYERS))};
    if (module.layer >= module.layers)
        module.layer = module.layers = 0;
    return module;
}

void module_free(struct module_name *module)
{
    free(module->class);
    free(module->path);
    free(module->model);
}

char *module_spelled(const struct module_name *module, enum module_form form)
{
    struct buffer out = {0};
    AUTO_FREE char *names = memory_strdup(module->path ? module->path : "");
    uint64_t repeats = module->repeats;
    for (char *rest = names, *name; (name = strsep(&rest, ".")); repeats >>= 1) {
        if (is_among(name, WRAPPED_MODULES))
            continue;
        /* A bare number would not say what it counts. */
        if (!out.count && isdigit((unsigned char)*name) && module->model)
            buffer_printf(&out, "%s", module->model);
        buffer_printf(&out, "%s%s", out.count ? "." : "",
                      form != MODULE_EXACT && repeats & 1 ? "*" : name);
        if (form == MODULE_PART && module->repeats && !repeats)
            break;
    }
    if (out.count)
        return (char *)buffer_string(&out);
    vec_free(&out);
    return module->class ? memory_strdup(module->class) : NULL;
}

void text_module_place(struct text *out, const char *before, const struct catalog *catalog,
                       uint32_t label)
{
    CLEANUP(module_free) struct module_name module = module_of(catalog, label);
    AUTO_FREE char *name = module_spelled(&module, MODULE_EXACT);
    if (name && module.layers)
        text_add(out, "%sin {layer %" PRIu64 " of %" PRIu64 "} (%s)", before, module.layer + 1,
                 module.layers, name);
    else if (name)
        text_add(out, "%sin %s", before, name);
}
