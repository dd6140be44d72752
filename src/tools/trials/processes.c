#include "tools/trials/processes.h"

#include "base/hash.h"
#include "base/host.h"
#include "base/wakeup.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>

/* A file is a log once it has been open for this long without growing by LOG_GROWTH. */
#define LOG_AGE MILLISECONDS(10000)
#define LOG_GROWTH (256 * KIB)
/* That is enough for a database or a lock, which is open for reading too and keeps its size. */
#define STILL_AGE MILLISECONDS(2000)
/* A file stops growing well before it is flushed. A slow disk takes 10 MB a second. */
enum { NANOSECONDS_PER_BYTE = 100 };

struct open_file {
    uint64_t since, size; /* when it was first seen, or last found to have grown that much */
    uint64_t gained;      /* in such leaps */
};

bool pids_have(const pid_list *pids, uint64_t pid)
{
    vec_each (listed, pids)
        if (*listed == pid)
            return true;
    return false;
}

void pids_signal(const pid_list *pids, int number)
{
    vec_each (pid, pids)
        kill((pid_t)*pid, number);
}

void descendants_list(pid_list *pids)
{
    AUTO_FREE pid_list all = {0};
    CLEANUP(hash_clear) struct hash_table parents = {0};
    DIR *folder = opendir("/proc");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        uint64_t pid = strtoull(entry->d_name, NULL, 10);
        uint64_t parent = pid ? host_process_parentage(pid).parent : 0;
        if (parent) {
            *vec_push(&all) = pid;
            hash_put(&parents, hash_step(0, pid), parent);
        }
    }
    if (folder)
        closedir(folder);
    pids->count = 0;
    uint64_t self = (uint64_t)getpid();
    vec_each (pid, &all) {
        uint64_t above = hash_get(&parents, hash_step(0, *pid));
        /* A pid that was reused while the list was read could close a circle. */
        for (size_t depth = 0; above && above != self && depth < all.count; depth++)
            above = hash_get(&parents, hash_step(0, above));
        if (above == self && host_process_start(*pid))
            *vec_push(pids) = *pid;
    }
}

/* See proc_pid_fdinfo(5). */
static unsigned long open_flags(uint64_t pid, const char *fd)
{
    char info[256];
    AUTO_FREE char *path = memory_printf("/proc/%" PRIu64 "/fdinfo/%s", pid, fd);
    host_read_text(path, info, sizeof info);
    const char *field = strstr(info, "flags:");
    return field ? strtoul(field + strlen("flags:"), NULL, 8) : O_RDONLY;
}

static bool is_users_file(const struct file_watch *watch, DIR *fds, const char *fd,
                          struct stat *file)
{
    char target[PATH_MAX + 1] = "";
    if (strtol(fd, NULL, 10) <= STDERR_FILENO || fstatat(dirfd(fds), fd, file, 0) < 0 ||
        !S_ISREG(file->st_mode) || !file->st_nlink ||
        readlinkat(dirfd(fds), fd, target, PATH_MAX) < 0)
        return false;
    return !starts_with(target, watch->own_folder) && !starts_with_any(target, "/proc/ /sys/");
}

static bool may_be_save(struct file_watch *watch, const struct ordmap *before,
                        const struct stat *status, unsigned long flags)
{
    if ((flags & O_ACCMODE) == O_RDONLY || flags & O_APPEND)
        return false;
    uint64_t key = hash_step(hash_step(0, status->st_dev), status->st_ino) / 2;
    uint64_t size = (uint64_t)status->st_size;
    const struct open_file *known = ordmap_find(before, key);
    /* One that has shrunk is being written anew. */
    struct open_file file =
        known && size >= known->size ? *known : (struct open_file){now_ns(), size, 0};
    if (size - file.size >= LOG_GROWTH)
        file = (struct open_file){now_ns(), size, file.gained + size - file.size};
    *(struct open_file *)ordmap_obtain(&watch->files, key) = file;
    bool is_still = (flags & O_ACCMODE) == O_RDWR && !file.gained && size == file.size;
    return now_ns() - file.since <
           (is_still ? STILL_AGE : LOG_AGE + file.gained * NANOSECONDS_PER_BYTE);
}

bool file_watch_sees_save(struct file_watch *watch)
{
    AUTO_FREE pid_list pids = {0};
    CLEANUP(ordmap_clear) struct ordmap before = watch->files;
    watch->files = (struct ordmap){.item_size = sizeof(struct open_file)};
    descendants_list(&pids);
    bool sees_save = false;
    vec_each (pid, &pids) {
        AUTO_FREE char *path = memory_printf("/proc/%" PRIu64 "/fd", *pid);
        DIR *fds = opendir(path);
        for (const struct dirent *entry; fds && (entry = readdir(fds));) {
            struct stat status;
            if (is_users_file(watch, fds, entry->d_name, &status))
                sees_save |= may_be_save(watch, &before, &status, open_flags(*pid, entry->d_name));
        }
        if (fds)
            closedir(fds);
    }
    return sees_save;
}
