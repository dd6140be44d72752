#include "trace/folder.h"

#include "base/memory.h"
#include "trace/settings.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { ENTER = O_PATH | O_DIRECTORY | O_CLOEXEC, MOST_LINKS = 40 };

static int open_in(int parent, const char *name, int flags)
{
    int fd = openat(parent, name, flags);
    return fd < 0 ? -errno : fd;
}

/* The rule of fs.protected_symlinks, which may be off, and which leaves out a group's folder. */
static bool is_untrusted(const struct stat *link, const struct stat *parent)
{
    return parent->st_mode & (S_IWGRP | S_IWOTH) && link->st_uid != geteuid() &&
           link->st_uid != 0 && link->st_uid != parent->st_uid;
}

/* The owner and the target come from one descriptor, so nobody can swap the link in between. */
static int read_trusted_link(int parent, const char *name, char target[PATH_MAX])
{
    struct stat entry, around;
    int link = open_in(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC), error = 0;
    if (link < 0)
        return link;
    if (fstatat(link, "", &entry, AT_EMPTY_PATH) < 0 ||
        fstatat(parent, "", &around, AT_EMPTY_PATH) < 0)
        error = -errno;
    else if (!S_ISLNK(entry.st_mode))
        error = -ENOTDIR;
    else if (is_untrusted(&entry, &around))
        error = FOLDER_UNTRUSTED_LINK;
    else
        error = readlinkat(link, "", target, PATH_MAX - 1) < 0 ? -errno : 0;
    close(link);
    return error;
}

/* Nobody can plant a link there, and its text may name a place in another container. */
static bool is_in_proc(int folder)
{
    struct statfs filesystem;
    return fstatfs(folder, &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC;
}

/* Whoever may write beside the folder may start a job there too. The sticky bit keeps them from
 * deleting each other's traces. */
static void share_like_parent(int parent, const char *name)
{
    struct stat around, made;
    if (fstatat(parent, "", &around, AT_EMPTY_PATH) < 0 || !(around.st_mode & (S_IWGRP | S_IWOTH)))
        return;
    int fd = open_in(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return;
    if (fstat(fd, &made) == 0 && made.st_uid == geteuid() &&
        (around.st_mode & S_IWOTH || fchown(fd, (uid_t)-1, around.st_gid) == 0))
        fchmod(fd, (around.st_mode & (S_ISGID | S_IRWXG | S_IRWXO)) | S_IRWXU | S_ISVTX);
    close(fd);
}

static int walk(int from, char *path, int *links_left, bool create);

static int enter(int parent, const char *name, int *links_left, bool create)
{
    int fd = open_in(parent, name, is_in_proc(parent) ? ENTER : ENTER | O_NOFOLLOW);
    if (fd == -ENOENT && create) {
        bool is_new = mkdirat(parent, name, 0777) == 0;
        if (!is_new && errno != EEXIST)
            return -errno;
        /* Under a name that the user chose, it may come to hold the job's own files too. */
        if (is_new && strcmp(name, DEFAULT_FOLDER) == 0)
            share_like_parent(parent, name);
        return enter(parent, name, links_left, false);
    }
    if (fd != -ENOTDIR && fd != -ELOOP)
        return fd;
    char target[PATH_MAX] = "";
    int error = --*links_left < 0 ? -ELOOP : read_trusted_link(parent, name, target);
    /* A missing target may be a disk that is not mounted, so it is not created. */
    return error ? error : walk(parent, target, links_left, false);
}

static int walk(int from, char *path, int *links_left, bool create)
{
    int fd = open_in(from, *path == '/' ? "/" : ".", ENTER);
    for (const char *name; fd >= 0 && (name = strtok_r(path, "/", &path));) {
        int parent = fd;
        fd = enter(parent, name, links_left, create);
        close(parent);
    }
    return fd;
}

int folder_open(const char *path)
{
    AUTO_FREE char *names = memory_strdup(path);
    int links_left = MOST_LINKS;
    return walk(AT_FDCWD, names, &links_left, true);
}

const char *folder_reason(int error)
{
    return error == FOLDER_UNTRUSTED_LINK ? "the path has another user's link, or a loop of links"
                                          : strerror(-error);
}
