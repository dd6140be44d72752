/* What a trace says of this process: its job and rank, its program, its host memory and the
 * versions around it. No argument, and no variable outside a fixed list, is ever passed on. */
#pragma once

#include "trace/header.h"

/* Fills in everything but the file's layout and the times. */
void process_identify(struct identity *identity);
/* Whether the job that process_identify named may have other processes. */
bool process_may_have_siblings(void);

typedef void note_sink(const char *key, const char *value);

/* The program, its script and the listed variables. */
void process_describe_launch(note_sink *sink);
/* The CUDA libraries, and the Python packages beside any loaded extension. It reads folders, so it
 * may be slow. For one thread only; a later call adds what has been loaded since. */
void process_describe_versions(note_sink *sink);

/* raw_exits.c: whether a binary that was loaded since the last call may end the process by a system
 * call of its own. For one thread only, and not the job's. */
bool raw_exits_find(void);

/* Each is 0 if unknown. The cgroup is the one with the lowest limit, of the
 * process's own and those above it. */
struct host_reading {
    uint64_t resident, available;
    uint64_t cgroup_used, cgroup_limit, cgroup_kills;
};

/* host_memory.c: for one thread only. */
struct host_reading host_memory_read(void);

struct host_room {
    uint64_t spare; /* in the machine and in that cgroup, with file caches as free; or UNKNOWN */
    uint64_t anonymous, pinned; /* of this process */
};

/* For any thread. It knows of the cgroup only once host_memory_read has run. */
struct host_room host_memory_room(void);
