/* Makes a forecast for each of a job's processes and GPUs, and keeps the tightest. */
#pragma once

#include "tools/fit/judging.h"
#include "tools/input/job.h"

/* A whole job at one size. */
struct sized_job {
    uint64_t size;
    char *path;
    struct job job;
    bool was_stopped;
};

/* The jobs are in rising order of size. Says why, and returns false, if there is no forecast. */
bool forecast_job(struct forecast *forecast, const struct sized_job *jobs, size_t count,
                  const struct fit_question *question);
