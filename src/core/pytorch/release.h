/* What a trace says of the job's PyTorch: its release, and how its allocator was set up. */
#pragma once

#include "core/pytorch/conf.h"
#include "core/stacks/catalog.h"

#define RELEASE(major, minor) ((major)*1000 + (minor))

enum {
    RELEASE_UNKNOWN = 0,
    RELEASE_TIES_BY_AGE = RELEASE(2, 13),
    RELEASE_NEWEST_CHECKED = RELEASE(2, 16),
};

/* The version as the trace has it, or NULL. */
const char *release_name(const struct catalog *catalog);
/* Of a version such as "2.6.0+cu124", which may be NULL. */
unsigned release_parse(const char *name);
unsigned release_of(const struct catalog *catalog);
/* A setting of `conf` that the release does not have, or NULL. */
const char *release_lacks(unsigned release, const struct conf *conf);
/* The settings that the job started with, from whichever of the two variables its release reads. */
const char *release_recorded_settings(const struct catalog *catalog);
struct conf release_recorded_conf(const struct catalog *catalog);
