#include "tools/diff/setup.h"

#include "base/units.h"
#include "core/analysis/summary.h"

#include <ctype.h>
#include <inttypes.h>

static const struct {
    const char *key, *name;
} platform_notes[] = {
    {"program", "program"},         {"script", "script"},
    {"python", "Python"},           {"cuda-runtime", "CUDA runtime"},
    {"cuda-driver", "CUDA driver"}, {"nvidia-driver", "NVIDIA driver"},
};

static void add(setup_list *setup, const struct trace traces[SIDES], enum setup_kind kind,
                const char *name, const char *before, const char *after)
{
    if (before == after || (before && after && !strcmp(before, after)))
        return;
    /* Beside a trace, what a snapshot lacks is no change. */
    bool only_one_is_snapshot = is_snapshot(&traces[BEFORE]) != is_snapshot(&traces[AFTER]);
    if (only_one_is_snapshot && !(is_snapshot(&traces[BEFORE]) ? before : after))
        return;
    *vec_push(setup) = (struct setup_change){
        kind,
        memory_strdup(name),
        {before ? memory_strdup(before) : NULL, after ? memory_strdup(after) : NULL}};
}

/* Compares all the notes whose keys start with `prefix`. */
static void add_notes(setup_list *setup, const struct trace traces[SIDES], enum setup_kind kind,
                      const char *prefix)
{
    const struct catalog *before = &traces[BEFORE].catalog, *after = &traces[AFTER].catalog;
    vec_each (note, &before->notes)
        if (starts_with(note->key, prefix))
            add(setup, traces, kind, note->key + strlen(prefix), note->value,
                catalog_note(after, note->key));
    vec_each (note, &after->notes)
        if (starts_with(note->key, prefix) && !catalog_note(before, note->key))
            add(setup, traces, kind, note->key + strlen(prefix), NULL, note->value);
}

static char *describe_gpu(const struct trace *trace)
{
    const struct device *device = principal_device(&trace->model);
    const struct device_facts *facts = device ? &trace->catalog.devices[device->index] : NULL;
    return facts && facts->name ? memory_printf("%s, %s", facts->name, SIZE(facts->capacity))
                                : NULL;
}

static char *describe_world_size(const struct trace *trace)
{
    uint64_t size = trace->reader.identity.world_size;
    return size == UNKNOWN ? NULL : memory_printf("%" PRIu64, size);
}

static void add_described(setup_list *setup, const struct trace traces[SIDES], const char *name,
                          char *(*describe)(const struct trace *trace))
{
    AUTO_FREE char *before = describe(&traces[BEFORE]), *after = describe(&traces[AFTER]);
    add(setup, traces, SETUP_PLATFORM, name, before, after);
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

setup_list setup_compare(const struct trace traces[SIDES])
{
    const struct catalog *before = &traces[BEFORE].catalog, *after = &traces[AFTER].catalog;
    setup_list setup = {0};
    for (size_t i = 0; i < COUNT_OF(platform_notes); i++)
        add(&setup, traces, SETUP_PLATFORM, platform_notes[i].name,
            catalog_note(before, platform_notes[i].key),
            catalog_note(after, platform_notes[i].key));
    add_described(&setup, traces, "GPU", describe_gpu);
    add_described(&setup, traces, "world size", describe_world_size);
    add_notes(&setup, traces, SETUP_SETTING, "env:");
    if (lists_packages(before) && lists_packages(after))
        add_notes(&setup, traces, SETUP_PACKAGE, "package:");
    vec_sort(&setup, by_kind_and_name);
    return setup;
}

void setup_free(setup_list *setup)
{
    vec_each (change, setup) {
        free(change->name);
        free(change->values[BEFORE]);
        free(change->values[AFTER]);
    }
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

package_list setup_on_stack(const setup_list *setup, const struct catalog *catalog, uint32_t stack)
{
    package_list packages = {0};
    AUTO_FREE frame_list frames = {0};
    frames_merge(&frames, catalog, stack);
    vec_each (frame, &frames) {
        vec_each (change, setup) {
            bool is_new = change->kind == SETUP_PACKAGE && is_in_package(*frame, change->name);
            vec_each (package, &packages)
                is_new &= *package != change;
            if (is_new)
                *vec_push(&packages) = change;
        }
    }
    return packages;
}
