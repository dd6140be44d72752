/* Any write to a file, or a rename or a copy onto it, sets its ctime, and unlike the mtime no
 * program can set that back. A link or a folder on the way to it may have been swapped too. */
#include "recorder/stacks/unchanged.h"

#include "base/hash.h"
#include "base/host.h"
#include "base/wakeup.h"
#include "recorder/loader/link_map.h"
#include "recorder/loader/mode.h"

#include <sys/stat.h>
#include <sys/vfs.h>

#define SECOND MILLISECONDS(1000)

enum { MOST_LINKS = 40, MOST_FORKS = 64 };

/* A Unix time before which Python had read no file, or 0 while that is unknown. */
static uint64_t start_ns;

/* The inode of each folder as it was first seen, plus one, by the hash of its path. */
static struct hash_table folders;

/* A preload comes before the C library, and starts before Python does. Its time is better than the
 * process's own, since a shell may fetch the code and then become Python by exec. */
__attribute__((constructor)) static void note_start(void)
{
    if (library_mode() != MODE_RECORDER)
        return;
    for (const struct link_map *earlier = libraries_ours(); (earlier = earlier->l_prev);)
        if (dynamic_same_name(dynamic_soname(earlier), "libc.so.6"))
            return;
    start_ns = clock_ns(CLOCK_REALTIME);
}

/* A forked child has the modules that its parent had read. */
static uint64_t process_start_ns(void)
{
    uint64_t pid = (uint64_t)syscall(SYS_getpid);
    for (int forks = 0; pid && forks < MOST_FORKS; forks++) {
        struct parentage parentage = host_process_parentage(pid);
        if (!parentage.only_forked) {
            uint64_t ticks = host_process_start(pid);
            uint64_t boot = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);
            return ticks ? boot + host_ticks_to_ns(ticks) : 0;
        }
        pid = parentage.parent;
    }
    return 0;
}

/* Some filesystems, such as Lustre, round their times down to whole seconds. */
static bool is_before_start(struct timespec time)
{
    return (uint64_t)time.tv_sec * SECOND + (time.tv_nsec ? (uint64_t)time.tv_nsec : SECOND) <
           start_ns;
}

/* A write anywhere below a folder of a container's image sets its ctime alone, as a rename would.
 * Overlayfs gives such a merged folder one link, and by default refuses to rename it. */
static bool is_from_image(const char *path, const struct stat *folder)
{
    enum { OVERLAYFS = 0x794c7630 };
    struct statfs filesystem;
    return folder->st_nlink == 1 && statfs(path, &filesystem) == 0 &&
           filesystem.f_type == OVERLAYFS;
}

/* A rename sets a folder's ctime alone, and its parent's mtime. A new entry, such as __pycache__,
 * sets both of the folder's own times, and would hide a rename; then only the inode tells. */
static bool folder_has_stayed(const char *path, const struct stat *folder,
                              const struct stat *parent)
{
    uint64_t hash = hash_text(0, path);
    if (!hash_get(&folders, hash))
        hash_put(&folders, hash, folder->st_ino + 1);
    bool may_be_renamed = !is_before_start(folder->st_ctim) && !is_before_start(parent->st_mtim) &&
                          memcmp(&folder->st_ctim, &folder->st_mtim, sizeof folder->st_ctim) != 0 &&
                          !is_from_image(path, folder);
    return !may_be_renamed && hash_get(&folders, hash) == folder->st_ino + 1;
}

/* A new path of where the link leads, with `rest` after it; or NULL. */
static char *follow_link(const char *link, const char *rest)
{
    char target[PATH_MAX];
    ssize_t size = readlink(link, target, sizeof target);
    if (size <= 0 || size == sizeof target)
        return NULL;
    int kept = *target == '/' ? 0 : (int)(path_leaf(link) - link);
    return memory_printf("%.*s%.*s%s", kept, link, (int)size, target, rest);
}

/* Checks each name of `path` in turn. It stops at a link, and sets `next` to where that leads. */
static bool check_names(const char *path, char **next)
{
    struct stat parent, entry;
    if (lstat("/", &parent) < 0)
        return false;
    for (const char *end = path; *end; parent = entry) {
        end += 1 + strcspn(end + 1, "/");
        AUTO_FREE char *part = memory_printf("%.*s", (int)(end - path), path);
        if (lstat(part, &entry) < 0 ||
            !(S_ISDIR(entry.st_mode) ? folder_has_stayed(part, &entry, &parent)
                                     : is_before_start(entry.st_ctim)))
            return false;
        if (S_ISLNK(entry.st_mode))
            return (*next = follow_link(part, end));
    }
    return true;
}

bool path_is_unchanged(const char *path)
{
    if (!start_ns)
        start_ns = process_start_ns();
    char *next = memory_strdup(path);
    bool is_unchanged = true;
    for (int links = 0; next; links++) {
        AUTO_FREE char *current = next;
        next = NULL;
        is_unchanged = links <= MOST_LINKS && check_names(current, &next);
    }
    return is_unchanged;
}
