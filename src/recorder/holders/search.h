/* The walk itself: from the roots in their order, through every object, to the GPU memory. */
#pragma once

#include "recorder/holders/findings.h"

/* Only in the child, once its guard has started. */
void search_run(struct findings *findings);
