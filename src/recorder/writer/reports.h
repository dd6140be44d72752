/* Of a job's processes on one node, the first to fail prints in full, and the others one line. */
#pragma once

#include "trace/header.h"

/* Whether this process is that one. Any trouble says yes. On the writer's thread. */
bool spokesman_claim(const char *folder, const struct identity *identity);
