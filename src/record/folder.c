#include "record/folder.h"

#include "base/memory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ENTER = O_PATH | O_DIRECTORY | O_CLOEXEC };

/* The rule of fs.protected_symlinks, which a container's host may not have turned on. */
static bool is_planted(const struct stat *link, const struct stat *parent)
{
    return parent->st_mode & S_IWOTH && link->st_uid != geteuid() && link->st_uid != 0 &&
           link->st_uid != parent->st_uid;
}

static int enter(int parent, const char *name)
{
    struct stat entry, around;
    if (fstatat(parent, name, &entry, AT_SYMLINK_NOFOLLOW) < 0) {
        if (errno != ENOENT || (mkdirat(parent, name, 0777) < 0 && errno != EEXIST))
            return -errno;
        entry.st_mode = S_IFDIR;
    }
    bool is_link = S_ISLNK(entry.st_mode);
    if (is_link && (fstat(parent, &around) < 0 || is_planted(&entry, &around)))
        return FOLDER_PLANTED_LINK;
    int fd = openat(parent, name, is_link ? ENTER : ENTER | O_NOFOLLOW);
    return fd < 0 ? -errno : fd;
}

int folder_open(const char *path)
{
    char *names = memory_strdup(path), *rest = names;
    int fd = open(*path == '/' ? "/" : ".", ENTER);
    fd = fd < 0 ? -errno : fd;
    for (const char *name; fd >= 0 && (name = strtok_r(rest, "/", &rest));) {
        int parent = fd;
        fd = enter(parent, name);
        close(parent);
    }
    free(names);
    return fd;
}
