/* Searches of the loaded libraries that are safe in a hook. Unlike dlsym, dladdr and
 * dl_iterate_phdr, none of them waits for a lock that the job may never release. */
#pragma once

#include "base/memory.h"

#include <link.h>

/* The path of the library that holds `address`; "" for the program, and for generated code. */
const char *library_path_of(const void *address);
/* What dlsym finds in the global scope, or NULL. */
void *libraries_global_symbol(const char *name);

/* As dl_iterate_phdr, with the members up to dlpi_phnum. */
typedef int library_visitor(struct dl_phdr_info *info, size_t size, void *context);
int libraries_each(library_visitor *visit, void *context);
/* Binds the library's calls of dl_iterate_phdr to that. Once only, and the library stays loaded. */
void library_use_our_walk(const struct link_map *library);

/* These two are only for the work of libraries_hold. */
const struct link_map *library_at(const void *address);
/* The library's place in the global scope, or NOT_GLOBAL. That scope is the program, the preloads,
 * their dependencies, and then what was loaded RTLD_GLOBAL. */
size_t library_global_rank(const struct link_map *library);
