#include "record/store.h"

#include "base/host.h"
#include "capture/kept_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { NAMES_TRIED = 100, CREATE = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC };

static struct {
    struct buffer stem, path;
    struct kept_file file;
} store = {.file.fd = -1};

static void make_folders(const char *path)
{
    char *partial = memory_strdup(path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(partial, 0777);
        *slash = '/';
    }
    free(partial);
}

static void choose_name(const char *folder, const struct identity *identity, int attempt)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
    store.stem.count = store.path.count = 0;
    buffer_printf(&store.stem, "%s/", folder);
    if (identity->rank != UNKNOWN)
        buffer_printf(&store.stem, "rank%" PRIu64 "-", identity->rank);
    size_t length = strspn(identity->host, plain);
    buffer_printf(&store.stem, "%.*s-%" PRIu64, length ? (int)length : 4,
                  length ? identity->host : "host", identity->pid);
    if (attempt > 1) /* pids repeat, above all in containers */
        buffer_printf(&store.stem, "-%d", attempt);
    buffer_printf(&store.path, "%s" TRACE_SUFFIX, buffer_string(&store.stem));
}

int store_create(const char *folder, struct identity *identity)
{
    int fd = -1;
    for (int attempt = 1; fd < 0; attempt++) {
        choose_name(folder, identity,
                    attempt < NAMES_TRIED ? attempt : (int)(identity->salt >> 34));
        make_folders(buffer_string(&store.path));
        fd = open(buffer_string(&store.path), CREATE, 0600);
        if (fd < 0 && (errno != EEXIST || attempt == NAMES_TRIED))
            return -errno;
    }
    store.file = kept_file_adopt(fd);
    struct buffer header = {0};
    header_encode(&header, identity);
    int error = store_write(header.items, header.count, 0);
    vec_free(&header);
    if (error) {
        unlink(buffer_string(&store.path));
        close(store.file.fd);
        store.file.fd = -1;
    }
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

int store_save_beside(const char *suffix, const struct buffer *content, struct buffer *path)
{
    struct buffer draft = {0};
    buffer_printf(path, "%s%s", buffer_string(&store.stem), suffix);
    buffer_printf(&draft, "%s.part", buffer_string(path));
    make_folders(buffer_string(path));
    unlink(buffer_string(&draft));
    int fd = open(buffer_string(&draft), CREATE, 0600);
    int error = fd < 0 ? -errno : file_write_at(fd, content->items, content->count, 0);
    if (fd >= 0 && close(fd) < 0 && !error)
        error = -errno;
    if (!error && rename(buffer_string(&draft), buffer_string(path)) < 0)
        error = -errno;
    if (error && fd >= 0)
        unlink(buffer_string(&draft));
    vec_free(&draft);
    return error;
}

/* Elsewhere a reservation may not hold, and a mapped write would then raise SIGBUS. */
static bool is_local(int fd)
{
    struct statfs filesystem;
    return fstatfs(fd, &filesystem) == 0 &&
           (filesystem.f_type == EXT4_SUPER_MAGIC || filesystem.f_type == XFS_SUPER_MAGIC ||
            filesystem.f_type == TMPFS_MAGIC || filesystem.f_type == OVERLAYFS_SUPER_MAGIC);
}

void *store_map(uint64_t offset, uint64_t size)
{
    int fd = descriptor();
    if (fd < 0 || !is_local(fd))
        return NULL;
    if (fallocate(fd, 0, (off_t)offset, (off_t)size) < 0) {
        store_truncate(HEADER_SIZE); /* give back any part that was reserved */
        return NULL;
    }
    void *region = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
    return region == MAP_FAILED ? NULL : region;
}
