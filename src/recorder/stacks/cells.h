/* The numbers of a notebook's cells, as in In[3]. IPython compiles a cell under a file name that
 * is made from its text, so a cell that is run again keeps its file and gets a new number. The
 * number is therefore a note on the file, which a later note replaces. */
#pragma once

#include "base/memory.h"

/* For the file of each new Python frame, under the stacks lock. */
void cells_see_file(const char *file);
/* Whether any frame so far was in a cell. */
bool cells_are_seen(void);

/* Work for stacks_run_locked. It records the numbers that have changed, and sets the uint32_t at
 * `latest` to a count that goes up with each cell. */
void cells_record_numbers(void *latest);
