/* The loaded libraries, for hooks. dlopen holds the loader's lock while it runs constructors, and
 * one of those may wait for a lock that a hook's caller holds. So nothing here takes that lock, as
 * dlsym and dladdr would. The list of libraries has a lock of its own, which glibc holds only to
 * link or unlink one. */
#pragma once

#include "symbols/dynamic.h"

/* The path of the library that holds `address`; "" for the program, and for generated code. */
const char *library_path_of(const void *address);
/* How many of the addresses lie in a library whose file name begins with `prefix`. */
size_t libraries_count_within(const char *prefix, const uintptr_t *addresses, size_t count);
/* What dlsym finds in the global scope, or NULL. */
void *libraries_global_symbol(const char *name);
/* Goes up when a library is unloaded. */
uint64_t libraries_unloaded(void);

/* Runs `work` while no library joins or leaves the list. One in it may be only half loaded. */
void libraries_hold(void (*work)(void *), void *argument);

/* The rest is for `work` alone. The program is the first library, and l_next gives the others in
 * the order of loading. */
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
