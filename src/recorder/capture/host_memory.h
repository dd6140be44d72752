/* The host's memory: this process's, the machine's, and that of the cgroup that limits it. */
#pragma once

#include "base/memory.h"

/* Each is 0 if unknown. The cgroup is the one with the lowest limit, of the process's own and those
 * above it. */
struct host_reading {
    uint64_t resident, available;
    uint64_t cgroup_used, cgroup_limit, cgroup_kills;
};

/* For one thread only. */
struct host_reading host_memory_read(void);
