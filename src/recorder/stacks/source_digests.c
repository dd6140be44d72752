#include "recorder/stacks/source_digests.h"

#include "base/packages.h"
#include "base/wakeup.h"
#include "core/stacks/source_digest.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"
#include "recorder/stacks/source_file.h"
#include "recorder/stacks/unchanged.h"

/* A job may reload an edited module, and the edit may be undone before the trace is read. So a file
 * is checked again at each of its new frames, and the user's own at this period and at the exit. */
#define CHECK_PERIOD MILLISECONDS(60000)
#define EXIT_WAIT MILLISECONDS(200)

/* Every checkpoint repeats the notes. Training has frames in about a tenth as many files. */
enum { MOST_FILES = 1024, MOST_PATH_BYTES = 128 * 1024 };

enum source_state { SOURCE_NEW, SOURCE_NOTED, SOURCE_REFUSED };

struct source {
    char *path;
    _Atomic bool is_due;
    bool is_users;
    uint8_t state; /* an enum source_state, which only the thread uses */
};

static struct {
    struct source files[MOST_FILES];
    _Atomic size_t count;
    struct hash_table positions; /* plus one, by the path's hash */
    size_t path_bytes;
    _Atomic uint64_t asked, answered;
    _Atomic bool has_thread;
    struct wakeup work, done;
} sources;

void source_digests_ask(const char *path)
{
    if (!source_may_have_digest(path))
        return;
    uint64_t hash = hash_text(0, path), position = hash_get(&sources.positions, hash);
    if (!position) {
        if (path_is_generated(path) || sources.count == MOST_FILES ||
            sources.path_bytes + strlen(path) > MOST_PATH_BYTES)
            return;
        struct source *file = &sources.files[sources.count];
        file->path = memory_strdup(path);
        file->is_users = !path_in_installed(path) && !path_is_standard(path);
        sources.path_bytes += strlen(path);
        hash_put(&sources.positions, hash, position = ++sources.count);
    }
    sources.files[position - 1].is_due = true;
    sources.asked++;
}

static void note(const struct source *file, const char *digest)
{
    AUTO_FREE char *key = memory_printf(NOTE_SOURCE "%s", file->path);
    record_note(key, digest);
}

/* The check follows the reading, so that it covers what was read. */
static void look_at(struct source *file)
{
    AUTO_FREE char *text =
        file->state == SOURCE_NEW ? source_read_at_most(file->path, LARGEST_SOURCE) : NULL;
    bool is_noted = file->state == SOURCE_NOTED;
    bool is_sound = (is_noted || (text && *text)) && path_is_unchanged(file->path);
    if (is_sound && text)
        note(file, source_digest(text, strlen(text)).text);
    else if (is_noted && !is_sound)
        note(file, "");
    file->state = is_sound ? SOURCE_NOTED : SOURCE_REFUSED;
}

static void ask_for_users_files(void)
{
    for (size_t i = 0; i < sources.count; i++)
        if (sources.files[i].is_users)
            sources.files[i].is_due = true;
    sources.asked++;
}

static void run(void *context UNUSED)
{
    uint64_t next_check = now_ns() + CHECK_PERIOD;
    while (recorder.state != RECORDER_STOPPED) {
        if (now_ns() >= next_check) {
            ask_for_users_files();
            next_check = now_ns() + CHECK_PERIOD;
        }
        uint64_t asked = sources.asked;
        for (size_t i = 0; i < sources.count; i++)
            if (atomic_exchange(&sources.files[i].is_due, false))
                look_at(&sources.files[i]);
        sources.answered = asked;
        uint32_t seen = sources.work.count;
        wake(&sources.done);
        if (sources.asked == asked)
            sleep_until(&sources.work, seen, next_check);
    }
}

void source_digests_serve(void)
{
    static bool has_tried;
    if (sources.asked == sources.answered)
        return;
    if (!has_tried)
        sources.has_thread = recorder_spawn(run);
    has_tried = true;
    wake(&sources.work);
}

void source_digests_finish(void)
{
    if (!sources.has_thread)
        return;
    uint64_t deadline = now_ns() + EXIT_WAIT;
    ask_for_users_files();
    uint64_t asked = sources.asked;
    wake(&sources.work);
    wait_until(&sources.done, sources.answered >= asked, deadline);
}
