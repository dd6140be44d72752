/* The loaded libraries, for hooks: nothing here waits for a lock that the job may never let go. */
#pragma once

#include "recorder/loader/dynamic.h"
#include "recorder/loader/loader_locks.h"

/* The path of the library that holds `address`; "" for the program, and for generated code. */
const char *library_path_of(const void *address);
/* What dlsym finds in the global scope, or NULL. */
void *libraries_global_symbol(const char *name);

/* The definition in the first library after `library` that has one, or failing that in the first
 * before it. Only for names of the C library: the libraries up to that never leave the list, so
 * this takes no lock, and is safe in a signal handler. */
void *library_next(const struct link_map *library, const char *name);
/* The same after us, and remembered in `known`. */
void *libraries_next_once(void *_Atomic *known, const char *name);

struct segments {
    const ElfW(Phdr) * items;
    size_t count;
};

/* Each takes a shared library that stays loaded. */
struct segments library_segments(const struct link_map *library);
bool library_holds(const struct link_map *library, const void *address);

/* As dl_iterate_phdr, with the members up to dlpi_phnum. */
typedef int library_visitor(struct dl_phdr_info *info, size_t size, void *context);
int libraries_each(library_visitor *visit, void *context);
/* Binds the library's calls of dl_iterate_phdr to that. Once only, and the library stays loaded. */
void library_use_our_walk(const struct link_map *library);

/* The rest is for the work of libraries_hold alone. The program is the first library, and l_next
 * gives the others in the order of loading. */
const struct link_map *libraries_first(void);
const struct link_map *libraries_ours(void);
const struct link_map *library_at(const void *address);

/* Whether a dependency on `name` means this library, whose dynamic_soname is `soname`. */
bool library_is_named(const struct link_map *library, const char *soname, const char *name);
const struct link_map *library_named(const char *name);

/* Its place in the global scope: the program, the preloads, their dependencies, and then what was
 * loaded RTLD_GLOBAL. */
#define NOT_GLOBAL SIZE_MAX
size_t library_global_rank(const struct link_map *library);
