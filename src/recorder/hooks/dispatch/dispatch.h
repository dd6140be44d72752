/* Defines an exported function for each row of hook_table.h, which finds the real function and runs
 * the row's handler. A caller that looks a function up by name gets a wrapper instead. */
#pragma once

/* NULL for a name that is not a CUDA hook's. */
struct hook *hook_by_name(const char *name);

/* Returns a function that records, and calls `real`; or `real` itself if there is none to spare. */
void *hook_wrap(struct hook *hook, void *real);
