/* What the binaries on this machine add to a trace's native frames. One thread only. */
#pragma once

#include "tools/input/trace.h"

/* native_names.c: returns whether any frame got a name. */
bool native_names_find(struct trace *trace);
/* From now on, leaves the frames of bundles unnamed. A bundle's reports must hold only what passed
 * redaction. */
void native_names_spare_bundles(void);

/* native_lines.c: makes frame_source() work for the frames that `catalog` has now. */
void native_lines_attach(struct catalog *catalog);
/* The same for one frame of it. */
void native_lines_attach_frame(const struct catalog *catalog, struct frame *frame);
/* Attaches nothing from now on: source paths are this machine's, and must not enter a bundle. */
void native_lines_disable(void);
