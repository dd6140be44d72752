/* The job that ran before another in the same folder. */
#pragma once

#include "load/job.h"

/* Returns its name, as a job request takes it, or NULL if there is none. The caller frees it. */
char *previous_job_name(const char *folder, const char *name);
