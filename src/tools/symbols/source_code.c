#include "tools/symbols/source_code.h"

#include "base/host.h"
#include "core/stacks/source_digest.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* In all, however many files the traces name. */
#define MOST_READ (64 * MIB)

enum { LONGEST_LINE = 120 }; /* in characters */

struct source {
    struct code_finder finder; /* first, so that it leads here */
    char *path, *digest;
    bool was_sought;
    char *text;
    VEC(uint32_t) starts;    /* of the lines in `text`; none unless the digest matches */
    struct hash_table shown; /* the answers so far, by the hash of a line's number */
};

/* Every rank has the same files, so they are kept until the command ends. */
static struct {
    struct hash_table by_note;
    uint64_t bytes_read;
    pthread_mutex_t lock;
} sources = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* A stranger may have chosen the path, and to open a device or a pipe is not harmless. */
static char *read_matching(const char *path, const char *digest)
{
    uint64_t size = strtoull(digest, NULL, 10);
    struct stat status;
    if (!size || size > min_u64(LARGEST_SOURCE, MOST_READ - sources.bytes_read) ||
        stat(path, &status) < 0 || !S_ISREG(status.st_mode) || (uint64_t)status.st_size != size)
        return NULL;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return NULL;
    char *text = memory_zeroed(size + 1);
    bool matches =
        file_read_at(fd, text, size, 0) == 0 && strcmp(source_digest(text, size).text, digest) == 0;
    close(fd);
    sources.bytes_read += size;
    if (matches)
        return text;
    free(text);
    return NULL;
}

/* CPython ends a line at LF, CRLF or CR, and not at a form feed. */
static void find_lines(struct source *source)
{
    const char *text = source->text;
    size_t at = starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    while (text[at]) {
        *vec_push(&source->starts) = (uint32_t)at;
        at += strcspn(text + at, "\r\n");
        at += starts_with(text + at, "\r\n") ? 2 : text[at] != '\0';
    }
}

static bool is_blank(char character)
{
    return character == ' ' || character == '\t' || character == '\f';
}

/* A new copy of the line that starts at `line`, as catalog_code gives it. */
static char *as_shown(const char *line)
{
    while (is_blank(*line))
        line++;
    size_t size = strcspn(line, "\r\n");
    while (size && is_blank(line[size - 1]))
        size--;
    AUTO_FREE struct buffer kept = {0};
    size_t characters = 0, continued = 0;
    for (size_t i = 0; i < size; i++) {
        continued = (line[i] & 0xc0) == 0x80 && continued < 3 ? continued + 1 : 0;
        if (!continued && ++characters > LONGEST_LINE) {
            buffer_printf(&kept, "...");
            break;
        }
        *vec_push(&kept) = is_blank(line[i]) ? ' ' : (uint8_t)line[i];
    }
    return printable_copy(buffer_string(&kept));
}

static const char *find(struct code_finder *finder, uint64_t line)
{
    struct source *source = (struct source *)finder;
    pthread_mutex_lock(&sources.lock);
    if (!source->was_sought && (source->text = read_matching(source->path, source->digest)))
        find_lines(source);
    source->was_sought = true;
    uint64_t key = hash_step(0, line);
    const char *code = (const char *)(uintptr_t)hash_get(&source->shown, key);
    if (!code && line && line <= source->starts.count) {
        code = as_shown(source->text + source->starts.items[line - 1]);
        hash_put(&source->shown, key, (uintptr_t)code);
    }
    pthread_mutex_unlock(&sources.lock);
    return code && *code ? code : NULL;
}

static uintptr_t source_of(const char *path, const char *digest)
{
    uint64_t key = hash_text(hash_text(0, path), digest);
    pthread_mutex_lock(&sources.lock);
    uintptr_t known = hash_get(&sources.by_note, key);
    if (!known) {
        struct source *source = memory_zeroed(sizeof *source);
        *source = (struct source){{find}, memory_strdup(path), .digest = memory_strdup(digest)};
        hash_put(&sources.by_note, key, known = (uintptr_t)source);
    }
    pthread_mutex_unlock(&sources.lock);
    return known;
}

void source_code_attach(struct trace *trace)
{
    if (trace->reader.identity.packing.is_packed)
        return;
    vec_each (note, &trace->catalog.notes) {
        if (!starts_with(note->key, NOTE_SOURCE))
            continue;
        const char *path = note->key + strlen(NOTE_SOURCE);
        if (*note->value && source_may_have_digest(path))
            hash_put(&trace->catalog.code_finders, hash_text(0, path),
                     source_of(path, note->value));
    }
}
