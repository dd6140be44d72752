/* Memory by the library that took it from the driver. */
#pragma once

#include "core/model/profile.h"

struct library_share {
    const char *name;   /* the catalog's or a constant; NULL if the stack is unknown */
    const char *hidden; /* NULL, or what its pool hides and which setting would show it */
    int64_t bytes;
    const char *smaller_pool; /* of a framework: how to make it take less */
    bool shows_blocks;        /* though something is hidden, each block is one tensor */
};

typedef VEC(struct library_share) library_list;

/* `name` may be NULL, which matches nothing. */
static inline bool library_is(const struct library_share *library, const char *name)
{
    return library->name && name && strcmp(library->name, name) == 0;
}

/* What the profile holds outside PyTorch's tensor layer. */
static inline const site_list *driver_sites(const struct profile *profile)
{
    return profile->has_tensors ? &profile->other_sites : &profile->sites;
}

/* The driver_sites by library, largest first. */
library_list libraries_of(const struct catalog *catalog, const struct profile *profile);
/* The one that a stack called the driver from, with no bytes. */
struct library_share library_of(const struct catalog *catalog, const struct profile *profile,
                                uint32_t stack);
