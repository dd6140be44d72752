/* What PyTorch's graph objects remember of the lines that they were traced from: a trace, in the
 * form of a traceback. Each function takes the code of a frame that the calling thread is in, and
 * reads that frame's `self`. Callers serialize, as for objects.h. */
#pragma once

#include "recorder/python/stack.h"

/* For a line of a `forward` that fx generated. The caller frees it; NULL if there is none. */
char *graph_trace_of_fx(const void *forward, const char *file, uint32_t line);

/* For the lines `first` to `last` of Inductor's `file`, which CompiledFxGraph's `call` runs. They
 * must be under one entry of its map, and that must begin after line `previous`. */
char *graph_trace_of_inductor(const void *call, const char *file, uint32_t previous, uint32_t first,
                              uint32_t last);

/* Whether `file` is that of a module in sys.modules. `call` is the same as above. */
bool graph_process_imported(const void *call, const char *file);
