/* The trace file and the reports beside it. All of the recorder's file writes are here, on the
 * writer's thread. Files are their owner's alone, and no link is ever followed to one. */
#pragma once

#include "trace/header.h"

/* Each returns 0 or -errno. The path is the folder's. */
int store_create(const char *path, const struct identity *identity);
int store_write(const void *bytes, size_t size, uint64_t offset);
int store_truncate(uint64_t size);
/* Replaces the file named like the trace but for `suffix`, all at once. `path` gets its name.
 * A trace that was deleted meanwhile is put back too. */
int store_save_beside(const char *suffix, const struct buffer *content, struct buffer *path);
void store_remove_beside(const char *suffix);

bool store_is_deleted(void);
/* Whether the trace was put back, as a new file that the mapping does not reach. */
bool store_was_replaced(void);

/* Reserves and maps a part of the file; NULL where a write to it could fault or be lost. */
void *store_map(uint64_t offset, uint64_t size);
/* Whether a file in the folder is named as a trace from this machine would be. */
bool store_names_this_host(const char *name, const struct identity *identity);
