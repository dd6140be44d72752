/* The trace file and the reports beside it. All of the recorder's file writes are here, on the
 * writer's thread. Files are their owner's alone, and no link is ever followed to one. */
#pragma once

#include "trace/header.h"

#include <errno.h>

/* The write would take what is left to the disk's other users. */
#define STORE_NO_ROOM (-ENOBUFS)

/* Each returns 0 or -errno. */
int store_create(const struct identity *identity);
/* NULL until the trace is created. Safe on any thread. */
const char *store_trace_path(void);
/* Whether the trace may grow to `size`. A write asks this itself. */
int store_check_room(uint64_t size);
int store_write(const void *bytes, size_t size, uint64_t offset);
int store_write_index(const struct tail_index *index);
int store_truncate(uint64_t size);
/* Replaces the file named like the trace but for `suffix`, all at once. `path` gets its name.
 * A trace that was deleted meanwhile is put back too. */
int store_save_beside(const char *suffix, const struct buffer *content, struct buffer *path);
void store_remove_beside(const char *suffix);

const char *store_reason(int error);

/* Returns whether someone has cut the trace or copied over it, and if so puts its header back. */
bool store_repair(void);
bool store_is_deleted(void);
/* The size that the disk has room for, as last seen, or UNKNOWN. Safe on any thread. */
uint64_t store_most_size(void);

/* Whether a file in the folder is named as a trace from this machine would be. */
bool store_names_this_host(const char *name, const struct identity *identity);

/* folder.c: opens one of the hidden files by which a job's processes tell each other something, if
 * it is this user's own and has no other name. Returns the descriptor, or -1. */
int folder_open_private(const char *path, int flags);

/* Adds a .gitignore, unless the folder has one, or any file that is not cutrace's. */
void folder_hide_from_git(int folder);
