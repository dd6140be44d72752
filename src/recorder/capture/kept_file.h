/* A descriptor kept open inside a job that may close it, and reuse its number. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct kept_file {
    int fd; /* -1 if there is none */
    mode_t mode;
    dev_t device;
    ino_t inode;
};

/* Notes which file `fd` is, and leaves it where it is. */
struct kept_file kept_file_watch(int fd);
/* Also moves it to a high number, away from those that the job expects to get next. */
struct kept_file kept_file_adopt(int fd);
bool kept_file_is_intact(const struct kept_file *file);
