/* Nameless files for what has to be unpacked or converted before it can be read. One is in memory
 * until it holds 64 MiB, and then in $TMPDIR. Blank pages become holes, and take no room. */
#pragma once

#include "base/memory.h"

struct scratch {
    int fd;
    bool is_on_disk;
    uint64_t size, filled; /* with and without its holes */
};

/* These return NULL, or what went wrong. Close the file either way. */
const char *scratch_open(struct scratch *file);
/* For a range that has not been written yet. */
const char *scratch_write(struct scratch *file, const uint8_t *bytes, size_t size, uint64_t offset);
/* Appends `size` bytes of `fd`, from `offset` on. */
const char *scratch_append(struct scratch *file, int fd, uint64_t offset, uint64_t size);
void scratch_close(struct scratch *file);
