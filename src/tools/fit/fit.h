/* `cutrace fit`: the largest size that fits, from a few runs at small ones.
 * docs/contributing/replay.md has the method. */
#pragma once

#include "tools/fit/forecast.h"
#include "tools/input/job.h"

struct fit_options {
    VEC(uint64_t) sizes;          /* as given; may be empty */
    uint64_t at, capacity, steps; /* each 0 if it was not given */
    bool json;
    bool has_command; /* the operands came after -- */
    struct job_request request;
};

/* Takes a list such as "2,3,4". Says why, and returns false, if it is none. */
bool fit_read_sizes(struct fit_options *options, const char *text);
/* The operands are a command or paths. Returns an exit status. */
int fit_command(const struct fit_options *options, char **operands);

/* `folder` holds the trials, or is NULL. */
void fit_print_text(const struct forecast *forecast, const char *folder);
void fit_print_json(const struct forecast *forecast, const char *folder);
