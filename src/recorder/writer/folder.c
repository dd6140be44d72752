/* The hidden files in the folder for traces. */
#include "recorder/writer/store.h"

#include "base/host.h"
#include "trace/header.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Patterns, and not "*", so that a file that the user puts there later is not hidden. */
static const char *const own_files[] = {("*" TRACE_SUFFIX), "*.oom.txt",  "*.last-oom.txt",
                                        "*.dump.txt",       "*.txt.part", ".printed-*",
                                        ".verdict-*"};

static bool is_own_file(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(own_files); i++)
        if (fnmatch(own_files[i], name, 0) == 0)
            return true;
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

static bool has_only_own_files(int folder)
{
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries) {
        if (fd >= 0)
            close(fd);
        return false;
    }
    const struct dirent *entry;
    while ((entry = readdir(entries)) && is_own_file(entry->d_name))
        continue;
    closedir(entries);
    return !entry;
}

void folder_hide_from_git(int folder)
{
    static const char name[] = ".gitignore";
    if (faccessat(folder, name, F_OK, 0) == 0 || !has_only_own_files(folder))
        return;
    /* Not on the heap: the trace exists by now, and a lack of memory would leave it without a flag
     * that says so. */
    char text[256];
    int size = snprintf(text, sizeof text, "# Made by cutrace.\n%s\n", name);
    for (size_t i = 0; i < COUNT_OF(own_files); i++)
        size += snprintf(text + size, sizeof text - (size_t)size, "%s\n", own_files[i]);
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd >= 0 && file_write_at(fd, text, (size_t)size, 0))
        unlinkat(folder, name, 0);
    if (fd >= 0)
        close(fd);
}

int folder_open_private(const char *path, int flags)
{
    struct stat status;
    int fd = open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd >= 0 && (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
                    status.st_uid != geteuid() || status.st_nlink != 1)) {
        close(fd);
        return -1;
    }
    return fd;
}
