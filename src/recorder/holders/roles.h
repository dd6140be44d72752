/* Says which tensors are parameters, gradients, optimizer state and so on, from the objects that
 * keep them as such. Those also give the path: the shortest one to a weight may be by the
 * optimizer. */
#pragma once

#include "recorder/holders/visits.h"

/* Keeps the visit of an object that GIVES_ROLES. */
void roles_keep_for_later(uint32_t visit);
/* Goes through those kept since the last call. The search must have reached all that they hold. */
void roles_give(void);
