/* What a bug report needs to know of the program: its name, its settings and the versions around
 * it. No argument, and no variable outside a fixed list, is ever passed on. */
#pragma once

typedef void fact_sink(const char *key, const char *value);

/* The program, its script and the listed variables. */
void software_describe_launch(fact_sink *sink);
/* The CUDA libraries, and the Python packages beside any loaded extension. It reads folders, so it
 * may be slow. For one thread only; a later call adds what has been loaded since. */
void software_describe_versions(fact_sink *sink);
