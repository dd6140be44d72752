#include "tools/input/scratch.h"

#include "base/host.h"
#include "trace/header.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_IN_MEMORY (64 * MIB)
#define PAGE (4 * KIB)

#define NO_ROOM "cannot make a file to unpack it into; set TMPDIR to a folder with room"

static const char *open_on_disk(struct scratch *file)
{
    const char *folder = getenv("TMPDIR");
    AUTO_FREE char *path = memory_printf("%s/cutrace-XXXXXX", folder && *folder ? folder : "/tmp");
    *file = (struct scratch){mkostemp(path, O_CLOEXEC), .is_on_disk = true};
    if (file->fd < 0)
        return errno == EMFILE ? strerror(errno) : NO_ROOM;
    unlink(path);
    return NULL;
}

const char *scratch_open(struct scratch *file)
{
#ifdef SYS_memfd_create /* which glibc wraps only from 2.27, and kernels have from 3.17 */
    enum { CLOSE_ON_EXEC = 1 };
    *file = (struct scratch){.fd = (int)syscall(SYS_memfd_create, "cutrace", CLOSE_ON_EXEC)};
    if (file->fd >= 0)
        return NULL;
#endif
    return open_on_disk(file);
}

static const char *move_to_disk(struct scratch *file)
{
    struct scratch moved;
    const char *problem = open_on_disk(&moved);
    problem = problem ? problem : scratch_append(&moved, file->fd, 0, file->size);
    scratch_close(problem ? &moved : file);
    if (!problem)
        *file = moved;
    return problem;
}

static const char *reach(struct scratch *file, uint64_t size)
{
    if (size > file->size && ftruncate(file->fd, (off_t)size) < 0)
        return NO_ROOM;
    file->size = max_u64(file->size, size);
    return NULL;
}

const char *scratch_write(struct scratch *file, const uint8_t *bytes, size_t size, uint64_t offset)
{
    for (size_t start = 0, end = 0; start < size; start = end += PAGE) {
        while (end < size && !bytes_are_blank(bytes + end, min_u64(PAGE, size - end)))
            end += PAGE;
        size_t length = min_u64(end, size) - start;
        const char *problem =
            !file->is_on_disk && file->filled + length > MOST_IN_MEMORY ? move_to_disk(file) : NULL;
        if (problem || file_write_at(file->fd, bytes + start, length, offset + start))
            return problem ? problem : NO_ROOM;
        file->filled += length;
    }
    return reach(file, offset + size);
}

const char *scratch_append(struct scratch *file, int fd, uint64_t offset, uint64_t size)
{
    uint8_t piece[64 * KIB];
    uint64_t base = file->size;
    for (uint64_t done = 0; done < size; done += sizeof piece) {
        off_t data = lseek(fd, (off_t)(offset + done), SEEK_DATA);
        done = data >= 0 ? (uint64_t)data - offset : errno == ENXIO ? size : done;
        if (done >= size)
            break;
        size_t length = min_u64(sizeof piece, size - done);
        int error = file_read_at(fd, piece, length, offset + done);
        const char *problem =
            error ? strerror(-error) : scratch_write(file, piece, length, base + done);
        if (problem)
            return problem;
    }
    return reach(file, base + size);
}

void scratch_close(struct scratch *file)
{
    if (file->fd >= 0)
        close(file->fd);
    *file = (struct scratch){.fd = -1};
}
