/* Turns the way to a visit into what a person reads: a kind of holder, a path and an owner. Only
 * names from the job's code go into them, and the items and layers of one container share one path.
 */
#pragma once

#include "recorder/holders/visits.h"

enum { LONGEST_PATH = 2048 };

struct path {
    enum holder_kind kind;
    const char *owner, *container; /* or NULL */
    uint64_t length;               /* of the container */
    size_t size;
    char text[LONGEST_PATH];
};

/* `room` is the most bytes that the text should have. One that is longer loses its middle. */
void path_describe(struct path *path, uint32_t visit, enum holder_role role, size_t room);
