#include "tools/output/file.h"

#include "base/host.h"
#include "tools/output/print.h"
#include "trace/header.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *volatile unfinished; /* the temporary file, for a signal to remove */

/* Why the regular file `path` must stay as it is, or NULL. */
static const char *reason_to_keep(const char *path, bool is_input)
{
    if (is_input)
        return "it is an input of this command; choose another name";
    char magic[sizeof TRACE_MAGIC];
    host_read_text(path, magic, sizeof magic);
    if (strcmp(magic, TRACE_MAGIC) == 0)
        return "it is a trace; choose another name";
    return access(path, W_OK) == 0 ? NULL : strerror(errno);
}

static void remove_unfinished(void)
{
    if (unfinished)
        unlink(unfinished);
    unfinished = NULL;
}

/* In the same folder, because a rename is atomic only within one filesystem. */
static const char *open_beside(struct output_file *file, char *path, mode_t mode)
{
    file->path = path;
    file->temporary = memory_printf("%.*s.cutrace-XXXXXX", (int)(path_leaf(path) - path), path);
    signals_on_ending(remove_unfinished);
    int fd = mkostemp(file->temporary, O_CLOEXEC);
    if (fd < 0)
        return strerror(errno);
    unfinished = file->temporary;
    fchmod(fd, mode);
    file->stream = fdopen(fd, "w");
    if (!file->stream)
        memory_exhausted();
    return NULL;
}

static const char *open_named(struct output_file *file, const char *name, bool is_input)
{
    struct stat status;
    mode_t mask = umask(0);
    umask(mask);
    if (stat(name, &status) != 0)
        return errno == ENOENT && *path_leaf(name)
                   ? open_beside(file, memory_strdup(name), 0666 & ~mask)
                   : strerror(errno);
    if (!S_ISREG(status.st_mode)) {
        file->stream = fopen(name, "we");
        return file->stream ? NULL : strerror(errno);
    }
    const char *reason = reason_to_keep(name, is_input);
    if (reason)
        return reason;
    char *target = realpath(name, NULL); /* a link keeps pointing at the new contents */
    return target ? open_beside(file, target, status.st_mode & 0777) : strerror(errno);
}

bool output_open(struct output_file *file, const char *name, bool is_input)
{
    bool is_stdout = !strcmp(name, "-") || !strcmp(name, "/dev/stdout");
    *file = (struct output_file){.stream = is_stdout ? stdout : NULL, .name = name};
    const char *problem = is_stdout ? NULL : open_named(file, name, is_input);
    if (problem) {
        print_error("cannot write %s: %s", *name ? name : "a file with no name", problem);
        free(file->path);
        free(file->temporary);
    }
    return !problem;
}

bool output_close(struct output_file *file, bool keep)
{
    if (file->stream == stdout) /* main checks it at the end */
        return keep;
    bool written = keep && fflush(file->stream) == 0 && !ferror(file->stream);
    /* A network filesystem may report a full disk only when the file is closed. */
    written = fclose(file->stream) == 0 && written &&
              (!file->temporary || rename(file->temporary, file->path) == 0);
    if (written)
        unfinished = NULL;
    else if (keep)
        print_error("cannot write %s: %s", file->name, strerror(errno));
    remove_unfinished();
    free(file->path);
    free(file->temporary);
    return written;
}
