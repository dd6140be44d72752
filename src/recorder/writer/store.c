#include "recorder/writer/store.h"

#include "base/host.h"
#include "base/wakeup.h"
#include "recorder/capture/kept_file.h"
#include "recorder/shared/state.h"
#include "trace/folder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

/* A trace stops this far short of the limit, so that an OOM's report still fits. */
#define REPORTS_ROOM (256 * KIB)
#define ROOM_TRUSTED_FOR MILLISECONDS(1000)

enum { NAMES_TRIED = 100, CREATE = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC };

static struct {
    struct buffer stem, path; /* both start with the folder */
    struct buffer header;     /* with the index as last written */
    struct kept_file file;
    bool index_is_unsure; /* a write of it failed */
    uint64_t size;
    uint64_t trusted_size, trusted_until; /* within these, the disk is not asked again */
    _Atomic uint64_t most_size;
    const char *_Atomic created_path;
} store = {.file.fd = -1, .most_size = UNKNOWN};

static const char *leaf_of(struct buffer *path)
{
    return path_leaf(buffer_string(path));
}

static void append_host(struct buffer *name, const struct identity *identity)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
    size_t length = strspn(identity->host, plain);
    buffer_printf(name, "%.*s-", length ? (int)length : 4, length ? identity->host : "host");
}

bool store_names_this_host(const char *name, const struct identity *identity)
{
    AUTO_FREE struct buffer host = {0};
    append_host(&host, identity);
    return ends_with(name, TRACE_SUFFIX) && strstr(name, buffer_string(&host));
}

static void choose_name(const struct identity *identity, int attempt)
{
    store.stem.count = store.path.count = 0;
    buffer_printf(&store.stem, "%s/", recorder.folder);
    if (identity->rank != UNKNOWN)
        buffer_printf(&store.stem, "rank%" PRIu64 "-", identity->rank);
    append_host(&store.stem, identity);
    buffer_printf(&store.stem, "%" PRIu64, identity->pid);
    if (attempt > 1) /* pids repeat, above all in containers */
        buffer_printf(&store.stem, "-%d", attempt);
    buffer_printf(&store.path, "%s" TRACE_SUFFIX, buffer_string(&store.stem));
}

static int create_in(int folder, struct buffer *path)
{
    int fd = openat(folder, leaf_of(path), CREATE, 0600);
    return fd < 0 ? -errno : fd;
}

static int create_trace(int folder, const struct identity *identity)
{
    if (filesystem_spare_bytes(folder) < REPORTS_ROOM + HEADER_SIZE)
        return STORE_NO_ROOM;
    int fd = -EEXIST;
    for (int attempt = 1; fd == -EEXIST && attempt <= NAMES_TRIED; attempt++) {
        choose_name(identity, attempt < NAMES_TRIED ? attempt : (int)(identity->salt >> 34));
        fd = create_in(folder, &store.path);
    }
    if (fd < 0)
        return fd;
    store.file = kept_file_adopt(fd);
    int error = store_write(store.header.items, HEADER_SIZE, 0);
    if (error) {
        unlinkat(folder, leaf_of(&store.path), 0);
        close(store.file.fd);
        store.file.fd = -1;
    }
    return error;
}

static int create_in_folder(const struct identity *identity)
{
    choose_name(identity, 1); /* a report may yet be saved where the trace cannot be */
    int folder = folder_open(recorder.folder);
    if (folder < 0)
        return folder;
    int error = create_trace(folder, identity);
    if (!error) {
        store.created_path = buffer_string(&store.path);
        folder_hide_from_git(folder);
    }
    close(folder);
    return error;
}

const char *store_trace_path(void)
{
    return store.created_path;
}

int store_create(const struct identity *identity)
{
    struct identity copy = *identity;
    header_encode(&store.header, &copy); /* first, or a lack of memory would leave an empty file */
    int error = create_in_folder(identity);
    char *given = recorder.folder, *own = error ? trace_folder_of_own(given) : NULL;
    if (!own)
        return error;
    recorder.folder = own;
    if (!create_in_folder(identity))
        return 0;
    recorder.folder = given;
    choose_name(identity, 1);
    return error;
}

/* The descriptor, opened again if the job has closed it; or -errno. */
static int descriptor(void)
{
    if (store.file.fd < 0)
        return -EBADF;
    if (kept_file_is_intact(&store.file))
        return store.file.fd;
    int fd = open(buffer_string(&store.path), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    struct kept_file reopened = kept_file_adopt(fd);
    if (reopened.device != store.file.device || reopened.inode != store.file.inode) {
        close(reopened.fd);
        return -ESTALE;
    }
    store.file = reopened;
    return store.file.fd;
}

int store_check_room(uint64_t size)
{
    if (size <= store.size || (size <= store.trusted_size && now_ns() < store.trusted_until))
        return 0;
    int fd = descriptor();
    if (fd < 0)
        return fd;
    uint64_t spare = min_u64(filesystem_spare_bytes(fd), 2 * TRACE_MAX_SIZE);
    spare = minus_or_zero(spare, REPORTS_ROOM);
    store.most_size = store.size + spare;
    /* Asking can be a call to a server, but other processes draw on the same room. */
    store.trusted_size = store.size + min_u64(spare / 64, REPORTS_ROOM);
    store.trusted_until = now_ns() + ROOM_TRUSTED_FOR;
    return size <= store.most_size ? 0 : STORE_NO_ROOM;
}

uint64_t store_most_size(void)
{
    return store.most_size;
}

int store_write(const void *bytes, size_t size, uint64_t offset)
{
    int fd = descriptor(), error = fd < 0 ? fd : store_check_room(offset + size);
    if (!error && !(error = file_write_at(fd, bytes, size, offset)))
        store.size = max_u64(store.size, offset + size);
    return error;
}

int store_write_index(const struct tail_index *index)
{
    uint8_t *written = store.header.items + INDEX_OFFSET;
    if (!store.index_is_unsure && memcmp(written, index, sizeof *index) == 0)
        return 0;
    memcpy(written, index, sizeof *index);
    int error = store_write(index, sizeof *index, INDEX_OFFSET);
    store.index_is_unsure = error;
    return error;
}

/* The index changes with every event, so no earlier copy of the file has the same. The size counts
 * too, since a cut just before the index was last written leaves that intact, after a hole. */
bool store_repair(void)
{
    uint8_t found[INDEX_OFFSET + sizeof(struct tail_index)];
    struct stat status;
    int fd = descriptor();
    if (fd < 0 || store.index_is_unsure || fstat(fd, &status) < 0)
        return false;
    if ((uint64_t)status.st_size >= store.size &&
        (file_read_at(fd, found, sizeof found, 0) ||
         memcmp(found, store.header.items, sizeof found) == 0))
        return false;
    store.size = (uint64_t)status.st_size;
    store_write(store.header.items, HEADER_SIZE, 0);
    return true;
}

const char *store_reason(int error)
{
    return error == STORE_NO_ROOM ? "the disk is nearly full" : folder_reason(error);
}

int store_truncate(uint64_t size)
{
    int fd = descriptor();
    return fd < 0 ? fd : ftruncate(fd, (off_t)size) < 0 ? -errno : 0;
}

bool store_is_deleted(void)
{
    struct stat status;
    return kept_file_is_intact(&store.file) && fstat(store.file.fd, &status) == 0 &&
           !status.st_nlink;
}

static int copy_file(int from, int to)
{
    uint8_t piece[65536];
    int error = 0;
    ssize_t size;
    for (off_t at = 0; !error && (size = pread(from, piece, sizeof piece, at)); at += size)
        error = size > 0 ? file_write_at(to, piece, (size_t)size, (uint64_t)at) : -EIO;
    return error;
}

/* Only for a report's sake: unasked, this would undo the job's own cleaning up. */
static void restore_trace(int folder)
{
    int fd = filesystem_spare_bytes(folder) < store.size ? -1 : create_in(folder, &store.path);
    if (fd < 0)
        return;
    if (copy_file(store.file.fd, fd)) {
        unlinkat(folder, leaf_of(&store.path), 0);
        close(fd);
        return;
    }
    close(store.file.fd);
    store.file = kept_file_adopt(fd);
}

static int save_in(int folder, struct buffer *path, const struct buffer *content)
{
    if (filesystem_spare_bytes(folder) < content->count)
        return STORE_NO_ROOM;
    AUTO_FREE struct buffer draft = {0};
    buffer_printf(&draft, "%s.part", buffer_string(path));
    unlinkat(folder, leaf_of(&draft), 0);
    int fd = create_in(folder, &draft);
    int error = fd < 0 ? fd : file_write_at(fd, content->items, content->count, 0);
    if (fd >= 0 && close(fd) < 0 && !error)
        error = -errno;
    if (!error && renameat(folder, leaf_of(&draft), folder, leaf_of(path)) < 0)
        error = -errno;
    if (error && fd >= 0)
        unlinkat(folder, leaf_of(&draft), 0);
    return error;
}

int store_save_beside(const char *suffix, const struct buffer *content, struct buffer *path)
{
    buffer_printf(path, "%s%s", buffer_string(&store.stem), suffix);
    int folder = folder_open(recorder.folder);
    if (folder < 0)
        return folder;
    int error = save_in(folder, path, content);
    if (store_is_deleted())
        restore_trace(folder);
    if (!error)
        folder_hide_from_git(folder);
    close(folder);
    return error;
}

void store_remove_beside(const char *suffix)
{
    AUTO_FREE struct buffer path = {0};
    buffer_printf(&path, "%s%s", buffer_string(&store.stem), suffix);
    int folder = folder_open(recorder.folder);
    if (folder >= 0) {
        unlinkat(folder, leaf_of(&path), 0);
        close(folder);
    }
}
