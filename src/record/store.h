/* The trace file and the reports beside it. All of the recorder's file writes are here, on the
 * writer's thread. Files are their owner's alone, and no link is ever followed to one. */
#pragma once

#include "trace/header.h"

/* Each returns 0 or -errno. */
int store_create(const char *folder, struct identity *identity);
int store_write(const void *bytes, size_t size, uint64_t offset);
int store_truncate(uint64_t size);
/* Replaces the file named like the trace but for `suffix`, all at once. `path` gets its name. */
int store_save_beside(const char *suffix, const struct buffer *content, struct buffer *path);

/* Reserves and maps a part of the file; NULL where a write to it could fault or be lost. */
void *store_map(uint64_t offset, uint64_t size);
