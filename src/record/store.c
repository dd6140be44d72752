#include "record/store.h"

#include "base/filesystem.h"
#include "base/host.h"
#include "capture/kept_file.h"
#include "record/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAMES_TRIED = 100, CREATE = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC };

static struct {
    const char *folder;
    struct buffer stem, path; /* both start with the folder */
    struct kept_file file;
    bool replaced;
} store = {.file.fd = -1};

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
    struct buffer host = {0};
    append_host(&host, identity);
    bool matches = ends_with(name, TRACE_SUFFIX) && strstr(name, buffer_string(&host));
    vec_free(&host);
    return matches;
}

static void choose_name(const struct identity *identity, int attempt)
{
    store.stem.count = store.path.count = 0;
    buffer_printf(&store.stem, "%s/", store.folder);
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

static int create_trace(int folder, const struct identity *identity, const struct buffer *header)
{
    int fd = -EEXIST;
    for (int attempt = 1; fd == -EEXIST && attempt <= NAMES_TRIED; attempt++) {
        choose_name(identity, attempt < NAMES_TRIED ? attempt : (int)(identity->salt >> 34));
        fd = create_in(folder, &store.path);
    }
    if (fd < 0)
        return fd;
    store.file = kept_file_adopt(fd);
    int error = store_write(header->items, header->count, 0);
    if (error) {
        unlinkat(folder, leaf_of(&store.path), 0);
        close(store.file.fd);
        store.file.fd = -1;
    }
    return error;
}

int store_create(const char *path, const struct identity *identity)
{
    store.folder = path;
    choose_name(identity, 1); /* a report may yet be saved where the trace cannot be */
    struct buffer header = {0};
    struct identity copy = *identity;
    header_encode(&header, &copy); /* first, or a lack of memory would leave an empty file */
    int folder = folder_open(path);
    int error = folder < 0 ? folder : create_trace(folder, identity, &header);
    if (folder >= 0)
        close(folder);
    vec_free(&header);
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

int store_write(const void *bytes, size_t size, uint64_t offset)
{
    int fd = descriptor();
    return fd < 0 ? fd : file_write_at(fd, bytes, size, offset);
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

bool store_was_replaced(void)
{
    return store.replaced;
}

static int copy_sparse(int from, int to)
{
    uint8_t piece[65536];
    int error = 0;
    for (off_t at = 0; !error && (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        ssize_t size = pread(from, piece, sizeof piece, at);
        error = size > 0 ? file_write_at(to, piece, (size_t)size, (uint64_t)at) : -EIO;
        at += size;
    }
    return error;
}

/* Only for a report's sake: unasked, this would undo the job's own cleaning up. */
static void restore_trace(int folder)
{
    int fd = create_in(folder, &store.path);
    if (fd < 0)
        return;
    if (copy_sparse(store.file.fd, fd)) {
        unlinkat(folder, leaf_of(&store.path), 0);
        close(fd);
        return;
    }
    close(store.file.fd);
    store.file = kept_file_adopt(fd);
    store.replaced = true;
}

static int save_in(int folder, struct buffer *path, const struct buffer *content)
{
    struct buffer draft = {0};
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
    vec_free(&draft);
    return error;
}

int store_save_beside(const char *suffix, const struct buffer *content, struct buffer *path)
{
    buffer_printf(path, "%s%s", buffer_string(&store.stem), suffix);
    int folder = folder_open(store.folder);
    if (folder < 0)
        return folder;
    int error = save_in(folder, path, content);
    if (store_is_deleted())
        restore_trace(folder);
    close(folder);
    return error;
}

void store_remove_beside(const char *suffix)
{
    struct buffer path = {0};
    buffer_printf(&path, "%s%s", buffer_string(&store.stem), suffix);
    int folder = folder_open(store.folder);
    if (folder >= 0) {
        unlinkat(folder, leaf_of(&path), 0);
        close(folder);
    }
    vec_free(&path);
}

void *store_map(uint64_t offset, uint64_t size)
{
    int fd = descriptor();
    if (fd < 0 || !filesystem_is_local(fd))
        return NULL;
    if (fallocate(fd, 0, (off_t)offset, (off_t)size) < 0) {
        store_truncate(HEADER_SIZE); /* give back any part that was reserved */
        return NULL;
    }
    void *region = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
    return region == MAP_FAILED ? NULL : region;
}
