#include "tools/input/extract.h"

#include "tools/pickle/import.h"
#include "trace/header.h"

#include <errno.h>
#include <unistd.h>

/* Every pickle that PyTorch writes starts with this opcode. */
enum { PICKLE_PROTOCOL = 0x80 };

static const struct {
    uint64_t expansion;
    const char *too_long;
} kinds[] = {
    /* Chunks are compressed already; a snapshot is plain. */
    [FILE_TRACE] = {16, "the file is longer than its header allows"},
    [FILE_SNAPSHOT] = {100, "the file is past the limit of 4.00 GiB"},
    [FILE_PACKED] = {100, "the archive in it is past the limit of 4 GiB; unpack it first"},
};

const char *file_type_of(int fd, struct file_type *type)
{
    uint8_t header[HEADER_SIZE];
    struct identity identity = {0};
    ssize_t size = pread(fd, header, sizeof header, 0);
    *type = (struct file_type){0};
    if (size < 0)
        return strerror(errno);
    const char *problem = header_decode(header, (size_t)size, &identity);
    if (!problem)
        *type = (struct file_type){FILE_TRACE, header_most_bytes(&identity)};
    else if (size && *header == PICKLE_PROTOCOL)
        *type = (struct file_type){FILE_SNAPSHOT, PICKLE_MAX_SIZE};
    else if (unpack_recognizes(fd))
        *type = (struct file_type){FILE_PACKED, MOST_PACKED_BYTES};
    identity_free(&identity);
    return type->most_bytes ? NULL : problem;
}

const char *file_type_admit(const struct file_type *type, uint64_t size)
{
    return size > type->most_bytes ? kinds[type->kind].too_long : NULL;
}

const char *extract_start(struct unpacker *unpacker, struct scratch *file, struct file_type *type)
{
    const struct entry *entry = &unpacker->entry;
    const char *problem = scratch_open(file);
    if (problem || (problem = unpack_copy(unpacker, file, HEADER_SIZE, 1)))
        return problem;
    if ((problem = file_type_of(file->fd, type)))
        return entry->damage ? entry->damage : problem;
    return entry->size == UNKNOWN ? NULL : file_type_admit(type, entry->size);
}

const char *extract_rest(struct unpacker *unpacker, struct scratch *file,
                         const struct file_type *type)
{
    const char *problem =
        unpack_copy(unpacker, file, type->most_bytes + 1, kinds[type->kind].expansion);
    if (problem || (problem = file_type_admit(type, file->size)))
        return problem;
    return type->kind == FILE_TRACE ? NULL : unpacker->entry.damage;
}
