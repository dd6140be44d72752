/* The variables that the search starts from: those of every thread's frames, and of every module.
 */
#pragma once

#include "recorder/holders/visits.h"

/* Keeps the search from reaching modules' globals and running frames by any other way. */
void roots_claim(void);
/* Outer variables come first, since they keep an object for longer. */
void roots_add_users(void);
void roots_add_library_frames(void);
void roots_add_library_modules(void);
/* For a module that the search has met, and that sys.modules lacks. */
void roots_add_module(const void *module);
