/* Source files and lines for native frames, from the binaries on this machine. A binary is opened
 * only when one of its frames is shown, and each answer serves every rank. One thread only. */
#pragma once

#include "core/stacks/catalog.h"

/* Makes frame_source() work for the frames that `catalog` has now. */
void native_lines_attach(struct catalog *catalog);
/* The same for one frame of it. */
void native_lines_attach_frame(const struct catalog *catalog, struct frame *frame);
/* Attaches nothing from now on: source paths are this machine's, and must not enter a bundle. */
void native_lines_disable(void);
