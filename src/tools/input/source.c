#include "tools/input/source.h"

#include "tools/input/extract.h"
#include "trace/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

/* A named pipe's writer may start a moment after its reader, or never. */
enum { WRITER_WAIT_MS = 500 };

struct source {
    char *path;
    struct scratch copy; /* its descriptor is negative where standard input is a whole file */
    const char *problem;
};

static VEC(struct source) sources;

static const struct source *find(const char *path)
{
    vec_each (source, &sources)
        if (strcmp(source->path, path) == 0)
            return source;
    return NULL;
}

static const char *drain(int fd, struct scratch *copy)
{
    CLEANUP(unpack_close) struct unpacker pipe;
    struct file_type type = {0};
    unpack_open_pipe(&pipe, fd);
    const char *problem = pipe.has_entry ? extract_start(&pipe, copy, &type) : pipe.problem;
    if (!problem && type.kind == FILE_PACKED) /* a tar spells out the holes of its traces */
        type.most_bytes = INT64_MAX;
    return problem ? problem : extract_rest(&pipe, copy, &type);
}

static const char *take_standard_input(struct scratch *copy)
{
    struct stat status;
    if (fstat(STDIN_FILENO, &status) < 0)
        return "standard input is closed";
    if (isatty(STDIN_FILENO))
        return "standard input is a terminal; pipe or redirect a file into it";
    if (S_ISREG(status.st_mode) && lseek(STDIN_FILENO, 0, SEEK_CUR) == 0)
        return NULL;
    return drain(STDIN_FILENO, copy);
}

static const char *take_pipe(const char *path, struct scratch *copy)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return strerror(errno);
    poll(&(struct pollfd){fd, POLLIN, 0}, 1, WRITER_WAIT_MS);
    const char *problem = drain(fd, copy);
    close(fd);
    return problem;
}

const char *source_prepare(const char *path)
{
    struct stat status;
    bool is_standard = strcmp(path, STANDARD_INPUT) == 0;
    if (find(path))
        return find(path)->problem;
    if (!is_standard && (stat(path, &status) < 0 || !S_ISFIFO(status.st_mode)))
        return NULL;
    struct source source = {memory_strdup(path), {.fd = -1}, NULL};
    source.problem =
        is_standard ? take_standard_input(&source.copy) : take_pipe(path, &source.copy);
    if (source.problem)
        scratch_close(&source.copy);
    *vec_push(&sources) = source;
    return source.problem;
}

const char *source_open(const char *path, int *fd)
{
    const struct source *source = find(path);
    if (!source)
        return reader_open_file(path, fd);
    *fd = fcntl(source->copy.fd < 0 ? STDIN_FILENO : source->copy.fd, F_DUPFD_CLOEXEC, 0);
    return *fd < 0 ? strerror(errno) : NULL;
}

bool source_is_copy(const char *path)
{
    const struct source *source = find(path);
    return source && source->copy.fd >= 0;
}
