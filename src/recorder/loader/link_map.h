/* The loader runs the ifunc resolvers of the job's libraries before it relocates a preload, and a
 * resolver may call our exports. Nothing that we import can be used until then, errno included. */
#pragma once

#include <link.h>
#include <stdbool.h>

__attribute__((no_sanitize("address", "thread"))) static inline bool is_relocated(void)
{
    static const void *volatile self = (const void *)&self;
    return self == &self;
}

/* The program's link map, found with no import. It needs /proc. */
const struct link_map *unrelocated_first_library(void);
