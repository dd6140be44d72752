/* A process's peak, last failure and end, as its trace's header and a job's table give them. */
#pragma once

#include "core/model/model.h"
#include "trace/header.h"

/* The caller frees `failure_site`. */
struct summary summarize(const struct model *model);

/* The GPU that failed last, or else the one with the highest peak; NULL if there is none. */
const struct device *principal_device(const struct model *model);
