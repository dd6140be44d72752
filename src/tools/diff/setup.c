#include "tools/diff/setup.h"

#include "base/units.h"
#include "core/analysis/summary.h"
#include "core/stacks/frames.h"

#include <ctype.h>
#include <inttypes.h>

static const struct {
    const char *key, *name;
} platform_notes[] = {
    {"program", "program"},         {"script", "script"},
    {"python", "Python"},           {"cuda-runtime", "CUDA runtime"},
    {"cuda-driver", "CUDA driver"}, {"nvidia-driver", "NVIDIA driver"},
};

static void add(setup_list *setup, enum setup_kind kind, const char *name, const char *before,
                const char *after)
{
    if (before == after || (before && after && !strcmp(before, after)))
        return;
    *vec_push(setup) = (struct setup_change){
        kind,
        memory_strdup(name),
        {before ? memory_strdup(before) : NULL, after ? memory_strdup(after) : NULL}};
}

static void add_family(setup_list *setup, enum setup_kind kind, const char *prefix,
                       const struct catalog *before, const struct catalog *after)
{
    vec_each (note, &before->notes)
        if (starts_with(note->key, prefix))
            add(setup, kind, note->key + strlen(prefix), note->value,
                catalog_note(after, note->key));
    vec_each (note, &after->notes)
        if (starts_with(note->key, prefix) && !catalog_note(before, note->key))
            add(setup, kind, note->key + strlen(prefix), NULL, note->value);
}

static void append_gpu(struct buffer *out, const struct trace *trace)
{
    const struct device *device = principal_device(&trace->model);
    const struct device_facts *facts = device ? &trace->catalog.devices[device->index] : NULL;
    if (facts && facts->name)
        buffer_printf(out, "%s, %s", facts->name, SIZE(facts->capacity));
}

static void append_world_size(struct buffer *out, const struct trace *trace)
{
    uint64_t size = trace->reader.identity.world_size;
    if (size != UNKNOWN)
        buffer_printf(out, "%" PRIu64, size);
}

static void add_described(setup_list *setup, const char *name, const struct trace traces[SIDES],
                          void (*append)(struct buffer *, const struct trace *))
{
    struct buffer before = {0}, after = {0};
    append(&before, &traces[BEFORE]);
    append(&after, &traces[AFTER]);
    add(setup, SETUP_PLATFORM, name, before.count ? buffer_string(&before) : NULL,
        after.count ? buffer_string(&after) : NULL);
    vec_free(&before);
    vec_free(&after);
}

bool lists_packages(const struct catalog *catalog)
{
    vec_each (note, &catalog->notes)
        if (starts_with(note->key, "package:"))
            return true;
    return false;
}

static int by_kind_and_name(const void *left, const void *right)
{
    const struct setup_change *a = left, *b = right;
    return a->kind != b->kind ? compare_u64(a->kind, b->kind) : strcmp(a->name, b->name);
}

static void change_free(struct setup_change *change)
{
    free(change->name);
    for (enum side side = BEFORE; side < SIDES; side++)
        free(change->values[side]);
}

/* Beside a trace, what a snapshot lacks is no change. */
static void drop_unknown(setup_list *setup, enum side snapshot)
{
    size_t kept = 0;
    vec_each (change, setup) {
        if (change->values[snapshot])
            setup->items[kept++] = *change;
        else
            change_free(change);
    }
    setup->count = kept;
}

setup_list setup_compare(const struct trace traces[SIDES])
{
    const struct catalog *before = &traces[BEFORE].catalog, *after = &traces[AFTER].catalog;
    setup_list setup = {0};
    for (size_t i = 0; i < COUNT_OF(platform_notes); i++)
        add(&setup, SETUP_PLATFORM, platform_notes[i].name,
            catalog_note(before, platform_notes[i].key),
            catalog_note(after, platform_notes[i].key));
    add_described(&setup, "GPU", traces, append_gpu);
    add_described(&setup, "world size", traces, append_world_size);
    add_family(&setup, SETUP_SETTING, "env:", before, after);
    if (lists_packages(before) && lists_packages(after))
        add_family(&setup, SETUP_PACKAGE, "package:", before, after);
    if (is_snapshot(&traces[BEFORE]) != is_snapshot(&traces[AFTER]))
        drop_unknown(&setup, is_snapshot(&traces[BEFORE]) ? BEFORE : AFTER);
    vec_sort(&setup, by_kind_and_name);
    return setup;
}

void setup_free(setup_list *setup)
{
    vec_each (change, setup)
        change_free(change);
    vec_free(setup);
}

/* A trace does not say which files a package installed, so this goes by the top folder's name. */
static bool is_in_package(const struct frame *frame, const char *package)
{
    struct frame source = *frame;
    source.python = true; /* so that an extension's path, too, is cut at site-packages */
    const char *path = frame_short_file(&source);
    if (path == path_leaf(frame->file) && frame_find_origin(&source) != ORIGIN_PACKAGE)
        return false;
    for (; *package; package++, path++)
        if (*package != (*path == '_' ? '-' : tolower((unsigned char)*path)))
            return false;
    return *path == '/' || *path == '.';
}

static bool has_package(const package_list *packages, const struct setup_change *change)
{
    vec_each (package, packages)
        if (*package == change)
            return true;
    return false;
}

package_list setup_on_stack(const setup_list *setup, const struct catalog *catalog, uint32_t stack)
{
    package_list packages = {0};
    frame_list frames = {0};
    frames_merge(&frames, catalog, stack);
    vec_each (frame, &frames)
        vec_each (change, setup)
            if (change->kind == SETUP_PACKAGE && is_in_package(*frame, change->name) &&
                !has_package(&packages, change))
                *vec_push(&packages) = change;
    vec_free(&frames);
    return packages;
}
