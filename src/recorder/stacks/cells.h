/* The numbers of a notebook's cells, as in In[3]. IPython compiles a cell under a file name that
 * is made from its text, so a cell that is run again keeps its file and gets a new number. The
 * number is therefore a note on the file, which a later note replaces. */
#pragma once

#include "base/memory.h"

/* For the file of each new Python frame, under the stacks lock. */
void cells_see_file(const char *file);
/* Whether any frame so far was in a cell. */
bool cells_are_seen(void);

/* Records the numbers that have changed. Returns the latest cell's, or 0 outside a notebook. */
uint32_t cells_update(void);
