/* The function names that the recorder had no time to find before its process was killed. They come
 * from the binaries on this machine, and each answer serves every rank. One thread only. */
#include "tools/symbols/native.h"

#include "base/elf.h"
#include "tools/symbols/debug_file.h"

static struct {
    struct ordmap names; /* by a hash of build id and address; NULL where there is none */
    bool spares_bundles;
} known = {.names.item_size = sizeof(char *)};

struct unnamed {
    const char *binary;
    uint64_t address;
    uint32_t id;
};

static int by_binary(const void *left, const void *right)
{
    const struct unnamed *a = left, *b = right;
    return strcmp(a->binary, b->binary);
}

static void look_up(const struct unnamed *first, const struct unnamed *end, const char *build_id,
                    uint64_t key)
{
    AUTO_FREE VEC(struct symbol_query) queries = {0};
    for (const struct unnamed *frame = first; frame < end; frame++)
        if (!ordmap_find(&known.names, hash_step(key, frame->address)))
            *vec_push(&queries) = (struct symbol_query){.address = frame->address};
    AUTO_FREE char *path = queries.count ? binary_find(first->binary, build_id) : NULL;
    if (path) /* whose build id has been checked */
        elf_name_functions(path, &(struct build_id){0}, queries.items, queries.count);
    vec_each (query, &queries)
        *(char **)ordmap_obtain(&known.names, hash_step(key, query->address)) = query->name;
}

static bool name_frames(struct catalog *catalog, const struct unnamed *first,
                        const struct unnamed *end)
{
    const char *build_id = catalog_build_id(catalog, first->binary);
    if (!build_id)
        return false;
    uint64_t key = hash_text(hash_text(0, first->binary), build_id);
    bool found = false;
    look_up(first, end, build_id, key);
    for (const struct unnamed *frame = first; frame < end; frame++) {
        const char *name = *(char **)ordmap_find(&known.names, hash_step(key, frame->address));
        if (name)
            catalog_name_late(catalog, frame->id, name);
        found |= name != NULL;
    }
    return found;
}

bool native_names_find(struct trace *trace)
{
    enum { MOST_BINARIES = 4096 }; /* each costs a search of the notes */
    struct catalog *catalog = &trace->catalog;
    AUTO_FREE VEC(struct unnamed) frames = {0};
    bool found = false;
    if (known.spares_bundles && trace->reader.identity.packing.is_packed)
        return false;
    vec_each (frame, &catalog->frames)
        if (frame->file && !frame->python && !*frame->function)
            *vec_push(&frames) = (struct unnamed){frame->file, frame->position,
                                                  (uint32_t)(frame - catalog->frames.items)};
    vec_sort(&frames, by_binary);
    for (size_t first = 0, end = 0, binaries = 0; first < frames.count && binaries < MOST_BINARIES;
         first = end, binaries++) {
        while (end < frames.count && !by_binary(&frames.items[first], &frames.items[end]))
            end++;
        found |= name_frames(catalog, frames.items + first, frames.items + end);
    }
    return found;
}

void native_names_spare_bundles(void)
{
    known.spares_bundles = true;
}
