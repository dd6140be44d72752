/* Finds out how one object refers to the next: as an attribute, an item, a variable and so on. */
#pragma once

#include "recorder/holders/visits.h"

/* Fills in the visit's link and name, if they are not known yet. */
void link_find(uint32_t visit);

/* The interpreter's frame in a frame's object or a generator, or NULL. */
const void *frame_in(const void *object);

/* What eval() and exec() are given as variables may be any dict of the user's, so it is written as
 * a container of this name. */
#define GIVEN_VARIABLES "<variables>"
bool has_given_locals(const void *frame);
