/* Facts about this process: its place in a job, and its host's memory. */
#pragma once

#include "trace/header.h"

/* Fills in everything but the file's layout and the times. */
void process_identify(struct identity *identity);

struct host_memory {
    uint64_t resident, available; /* 0 if unknown */
};

/* For one thread only. */
struct host_memory process_host_memory(void);
