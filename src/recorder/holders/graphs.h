/* Follows autograd graphs to the tensors that they have saved. It uses the getters of the nodes'
 * own C classes, and of those only the ones that neither unpack nor recompute. */
#pragma once

#include "recorder/holders/visits.h"

/* In the job's own process, since it reads the loader's list. */
void graphs_find_api(void);

/* Keeps a tensor's impl that has a graph, or a node's object, for graphs_begin_next. */
void graphs_keep_for_later(uint32_t visit);
/* Adds the first node of a graph that was kept. Returns false if none is left. */
bool graphs_begin_next(void);
/* For a node in a graph that is being followed: adds what it has saved, and the nodes after it. */
void graphs_expand(uint32_t node);
