/* Which files a folder stands for. docs/reference/input-limits.md has the rules. */
#pragma once

/* The folder of a bundle that holds its traces. */
#define BUNDLE_TRACES "traces"
/* With a number, what a bundle has in place of the folders above a file. */
#define FOLDER_ALIAS "/folder"

/* Receives the path of a trace with no `problem`, or the path of what cannot be read and why. */
typedef void input_visitor(void *context, const char *path, const char *problem);
/* Visits the traces that one file stands for. */
typedef void file_lister(const char *path, input_visitor *visit, void *context);

/* Visits the traces in a folder or below it; or else those of its snapshots or archives. */
void folder_list(const char *folder, file_lister *list, input_visitor *visit, void *context);
