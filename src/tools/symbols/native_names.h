/* The function names that the recorder had no time to find before its process was killed. They come
 * from the binaries on this machine, and each answer serves every rank. One thread only. */
#pragma once

#include "tools/input/trace.h"

/* Returns whether any frame got a name. */
bool native_names_find(struct trace *trace);
/* Names nothing in a bundle from now on, whose reports must hold only what passed redaction. */
void native_names_spare_bundles(void);
