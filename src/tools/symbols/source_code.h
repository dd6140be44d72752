/* The text of Python's lines, from those files on this machine that are the ones that ran. */
#pragma once

#include "tools/input/trace.h"

/* Makes catalog_code() work, by the digests that the trace has now. It reads no file yet, and does
 * nothing for a bundle's trace. */
void source_code_attach(struct trace *trace);
