/* Turns the trials of one process and GPU into a forecast, or into the reason why there is none. */
#pragma once

#include "tools/fit/forecast.h"
#include "tools/fit/trial.h"

struct fit_question {
    uint64_t capacity; /* 0 for the recorded one */
    uint64_t at;       /* 0 for none */
    uint64_t ran_out;  /* a size that ran out of memory on the recorded GPU, or 0 */
    uint64_t steps;    /* how many the user wants read, or 0 */
};

/* The trials have their traces loaded, and are in rising order of size. */
void forecast_make(struct forecast *forecast, struct trial *trials, size_t count,
                   const struct fit_question *question);
