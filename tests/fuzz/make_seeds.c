/* Writes small inputs to FOLDER/trace and FOLDER/bundle, from the unit tests' workloads and from
 * any traces given. usage: make_seeds FOLDER [TRACE...] */
#include "../support/recording.h"
#include "../support/unit.h"
#include "recipe.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>

static const char *folder;

static char *next_path(const char *target)
{
    static int count;
    struct buffer path = {0};
    buffer_printf(&path, "%s/%s/seed-%d", folder, target, ++count);
    return (char *)buffer_string(&path);
}

static void save_seed(const char *target, struct buffer *seed)
{
    char *path = next_path(target);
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
    if (input_open(&reader, path) || reader_scan(&reader))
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
        save_seed("trace", &recipe);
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
    save_seed("trace", &recipe);
}

/* `suffix` gives the format and the compression. A file of NULL is a hard link to the first. */
static struct buffer pack(const char *suffix, const char *const *names,
                          const struct buffer *const *files)
{
    struct buffer packed = {0};
    struct archive *archive = archive_write_new();
    vec_reserve(&packed, 4 * MIB);
    archive_write_set_bytes_per_block(archive, 0);
    if (archive_write_set_format_filter_by_ext(archive, suffix) ||
        archive_write_open_memory(archive, packed.items, packed.capacity, &packed.count))
        abort();
    for (size_t i = 0; names[i]; i++) {
        struct archive_entry *entry = archive_entry_new();
        archive_entry_set_pathname(entry, names[i]);
        archive_entry_set_mode(entry, AE_IFREG | 0644);
        archive_entry_set_size(entry, files[i] ? (la_int64_t)files[i]->count : 0);
        archive_entry_set_hardlink(entry, files[i] ? NULL : names[0]);
        if (archive_write_header(archive, entry) ||
            (files[i] && archive_write_data(archive, files[i]->items, files[i]->count) < 0))
            abort();
        archive_entry_free(entry);
    }
    if (archive_write_free(archive))
        abort();
    return packed;
}

static void seed_archives(const char *suffix, const char *name, const struct buffer *trace)
{
    const struct buffer stub = {(uint8_t *)"\x80\2]q\0.", 6, 0};
    bool is_zip = strcmp(suffix, ".zip") == 0;
    struct buffer inner = pack(suffix, (const char *[]){name, "._a.cutrace", "b.cutrace", NULL},
                               (const struct buffer *[]){trace, &stub, is_zip ? trace : NULL});
    struct buffer outer = pack(".zip", (const char *[]){"inner.zip", "a.pickle", NULL},
                               (const struct buffer *[]){&inner, &stub});
    save_seed("bundle", &inner);
    save_seed("bundle", &outer);
}

/* Gives every new block one label, which an event in front defines. */
static void add_label(step_list *steps)
{
    struct label label = {0};
    label_add_numbers(&label, LABEL_SHAPE, (uint64_t[]){2, 4096}, 2);
    label_add_text(&label, LABEL_MODULE, "layers.*.mlp");
    (void)vec_push(steps);
    memmove(steps->items + 1, steps->items, (steps->count - 1) * sizeof *steps->items);
    *steps->items = (struct step){.event = {.kind = EVENT_LABEL, .payload_size = label.size}};
    buffer_append(&steps->items->payload, label.bytes, label.size);
    vec_each (step, steps)
        step->event.label = event_has_label(&step->event);
}

static void seed_from_workload(uint64_t seed)
{
    static const char *const suffixes[] = {".zip", ".zip", ".tar", ".tar.gz", ".tar.xz"};
    random_seed(seed);
    step_list steps = workload_make(30 + 10 * seed, 10 + seed, 8);
    if (seed % 4 < 2)
        add_label(&steps);
    struct recording recording = recording_make(steps.items, steps.count - seed % 2, 16 * KIB);
    spell_out(&steps, seed % 3 == 0, seed % 2 ? PIECE_TAIL : PIECE_QUEUED);
    take_apart(scratch_file(recording.file.items, recording.file.count));
    if (seed < COUNT_OF(suffixes)) {
        seed_archives(suffixes[seed], seed % 2 ? "top\\traces\\a.cutrace" : "traces/a.cutrace",
                      &recording.file);
        save_seed("trace", &recording.file);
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
