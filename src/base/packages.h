/* What the path of a file says of where it comes from. Folders are matched by their whole names. */
#pragma once

#include "base/memory.h"

/* The folders that Python's installers put packages in. */
static const char *const package_folders[] = {"/site-packages/", "/dist-packages/"};

/* An installed file's path from its package down, or NULL. */
const char *path_in_installed(const char *path);
/* The same, and also for the well-known files of a framework that runs from its source tree. */
const char *path_in_package(const char *path);
/* Whether path_in_package() starts with `prefix`, such as "torch/optim/". */
bool path_is_under(const char *path, const char *prefix);

/* Where the folder of Python's standard library begins, at its slash, or NULL. */
const char *path_standard_folder(const char *path);
/* Whether the file is the standard library's own, and not a package's below its folder. */
bool path_is_standard(const char *path);
/* Whether Python, fx or Inductor made the code up. */
bool path_is_generated(const char *path);
/* Those of them that fx or Inductor made of a graph. */
bool path_is_graph(const char *path);
bool path_is_inductors(const char *path);
bool path_is_notebook_cell(const char *path);
/* IPython compiles the user's code under %time and %timeit apart from its cell. */
bool path_is_timed_cell(const char *path);

/* Turns the backslashes of a Windows path into slashes, which all of the above expect. */
void path_use_slashes(char *path);
