/* The objects that no variable leads to. As in Python's collector, one that has more references
 * than the others account for is held from outside. What those do not lead to either is garbage. */
#pragma once

#include "recorder/holders/visits.h"

/* Lists and sorts them. Returns false if it could not see them all. */
bool unreached_take_census(void);
/* Adds roots for the current stage, and returns false if there are no more. */
bool unreached_add_roots(void);
