/* Edits the tables by which the loader binds a library. It is for the recorder, its other copies
 * and its unwinder, never for a library of the job's. */
#pragma once

#include "recorder/loader/dynamic.h"

/* Makes the library's calls of an import go to `function`. */
void patch_import(const struct import *import, void *function);

/* From now on no look-up finds the library's exports. What is bound to them stays bound. */
void patch_hide_exports(const struct link_map *library);
