/* The function names that the recorder had no time to find before its process was killed. They come
 * from the binaries on this machine, and each answer serves every rank. One thread only. */
#pragma once

#include "tools/input/trace.h"

/* Returns whether any frame got a name. */
bool native_names_find(struct trace *trace);
/* From now on, leaves the frames of bundles unnamed. A bundle's reports must hold only what passed
 * redaction. */
void native_names_spare_bundles(void);
