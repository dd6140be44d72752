/* Writes small inputs to FOLDER/trace and FOLDER/bundle, from the unit tests' workloads and from
 * any traces given. usage: make_seeds FOLDER [TRACE...] */
#include "../unit/recording.h"
#include "../unit/unit.h"
#include "recipe.h"

#include <stdio.h>
#include <zip.h>

static const char *folder;

static char *next_path(const char *target)
{
    static int count;
    struct buffer path = {0};
    buffer_printf(&path, "%s/%s/seed-%d", folder, target, ++count);
    return (char *)buffer_string(&path);
}

static void save_trace_seed(struct buffer *seed)
{
    char *path = next_path("trace");
    FILE *file = fopen(path, "w");
    if (!file || !fwrite(seed->items, seed->count, 1, file) || fclose(file))
        abort();
    free(path);
    vec_free(seed);
}

static void add_piece(struct buffer *recipe, enum piece letter, const void *bytes, size_t size)
{
    buffer_printf(recipe, "%s%c", recipe->count ? RECIPE_SEPARATOR : "", letter);
    buffer_append(recipe, bytes, size);
}

static void add_sealed(struct buffer *recipe, enum piece letter, struct cursor sealed, int skipped)
{
    cursor_varint(&sealed);
    struct cursor body = cursor_take(&sealed, cursor_varint(&sealed));
    while (skipped--)
        cursor_varint(&body);
    add_piece(recipe, letter, body.at, cursor_left(&body));
}

/* One recipe for each chunk. */
static void take_apart(const char *path)
{
    struct reader reader;
    struct buffer raw = {0}, recipe = {0}, header = {0}, summary = {0};
    if (reader_open(&reader, path) || reader_scan(&reader))
        abort();
    header_encode(&header, &reader.identity);
    summary_encode(&summary, &reader.summary);
    vec_each (chunk, &reader.chunks) {
        if (!reader_unpack(&reader, chunk, &raw))
            abort();
        add_sealed(&recipe, PIECE_IDENTITY,
                   cursor_over(header.items + IDENTITY_OFFSET, header.count - IDENTITY_OFFSET), 4);
        add_sealed(&recipe, PIECE_SUMMARY, cursor_over(summary.items, summary.count), 0);
        add_piece(&recipe, chunk->header.type == CHUNK_BATCH ? PIECE_BATCH : PIECE_CHECKPOINT,
                  raw.items, raw.count);
        save_trace_seed(&recipe);
    }
    vec_free(&raw);
    vec_free(&header);
    vec_free(&summary);
    reader_close(&reader);
}

/* A third of the events, a checkpoint, another third, and the rest as `last` has them. */
static void spell_out(const step_list *steps, bool fold, enum piece last)
{
    struct buffer recipe = {0};
    size_t third = max_u64(1, steps->count / 3);
    for (size_t i = 0; i + 1 < steps->count; i++) {
        const struct step *step = &steps->items[i];
        if (i == third)
            add_piece(&recipe, PIECE_EPOCH, "f", fold);
        if (i % third == 0)
            add_piece(&recipe, i < 2 * third ? PIECE_EVENTS : last, NULL, 0);
        buffer_append(&recipe, &step->event, sizeof step->event);
        buffer_append(&recipe, step->payload.items, step->payload.count);
    }
    save_trace_seed(&recipe);
}

/* Returns the zip's path, which the caller frees. With no `file`, the entry is the file `inner`. */
static char *save_zip(const char *name, int method, const struct buffer *file, const char *inner)
{
    char *path = next_path("bundle");
    zip_t *zip = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    const char *names[] = {name, "__MACOSX/._a.cutrace", file ? "b.cutrace" : "a.pickle"};
    for (size_t i = 0; zip && i < COUNT_OF(names); i++) {
        zip_source_t *source = !file    ? zip_source_file(zip, inner, 0, i ? 8 : 0)
                               : i == 1 ? zip_source_buffer(zip, "", 0, 0)
                                        : zip_source_buffer(zip, file->items, file->count, 0);
        zip_int64_t index = zip_file_add(zip, names[i], source, 0);
        zip_set_file_compression(zip, (zip_uint64_t)index, i ? ZIP_CM_DEFLATE : method, 0);
        zip_file_set_mtime(zip, (zip_uint64_t)index, 1000000000, 0);
    }
    if (!zip || zip_close(zip))
        abort();
    return path;
}

static void seed_from_workload(uint64_t seed)
{
    random_seed(seed);
    step_list steps = workload_make(30 + 10 * seed, 10 + seed, 8);
    struct recording recording = recording_make(steps.items, steps.count - seed % 2, 16 * KIB);
    spell_out(&steps, seed % 3 == 0, seed % 2 ? PIECE_TAIL : PIECE_QUEUED);
    take_apart(scratch_file(recording.file.items, recording.file.count));
    if (seed < 4) {
        char *path = save_zip(seed % 2 ? "top\\traces\\a.cutrace" : "traces/a.cutrace",
                              seed ? ZIP_CM_DEFLATE : ZIP_CM_STORE, &recording.file, NULL);
        free(save_zip("inner.zip", seed ? ZIP_CM_DEFLATE : ZIP_CM_STORE, NULL, path));
        free(path);
        save_trace_seed(&recording.file);
    }
    vec_free(&recording.file);
    workload_free(&steps);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    folder = argv[1];
    for (uint64_t seed = 0; seed < 12; seed++)
        seed_from_workload(seed);
    for (int i = 2; i < argc; i++)
        take_apart(argv[i]);
    return 0;
}
