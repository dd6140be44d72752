/* The dynamic section of a loaded library, read where it lies in memory. The caller keeps the
 * library from being unloaded meanwhile. */
#pragma once

#include "base/memory.h"

#include <link.h>

struct definition {
    void *address;       /* NULL if the library does not define the name */
    const char *version; /* "" if it has none */
    size_t size;
};

/* The library's own definition of a function or variable, in its default version. */
struct definition dynamic_definition(const struct link_map *library, const char *name);

/* Visits each word in which the loader has put the address of `name` for the library's calls. */
void dynamic_each_import(const struct link_map *library, const char *name,
                         void (*visit)(void **slot, const struct link_map *library));

/* The first symbol version that the library needs and that begins with `prefix`, or NULL. */
const char *dynamic_version_needed(const struct link_map *library, const char *prefix);

/* The name under which others need it, or "". */
const char *dynamic_soname(const struct link_map *library);

/* The names of the libraries that one needs, in order. Begin with `{library}`. */
struct needed_names {
    const struct link_map *library;
    const ElfW(Dyn) * entry;
    const char *strings;
};

/* NULL after the last. */
const char *dynamic_next_needed(struct needed_names *names);
