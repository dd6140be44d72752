/* Which files a folder stands for. docs/commands.md has the rules. */
#pragma once

#include "load/input.h"

/* The folder of a bundle that holds its traces. */
#define BUNDLE_TRACES "traces"
/* With a number, what a bundle has in place of the folders above a file. */
#define FOLDER_ALIAS "/folder"

/* Visits the traces in a folder or below it; or else the snapshots, or the one archive. */
void folder_list(const char *folder, input_visitor *visit, void *context);
