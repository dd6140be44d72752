/* The dynamic section of a loaded library, read where it lies in memory. The caller keeps the
 * library from being unloaded meanwhile. Definitions, imports and sonames are read with no function
 * that a sanitizer takes over, since one that is starting calls our dlsym. */
#pragma once

#include "base/memory.h"

#include <link.h>

bool dynamic_same_name(const char *one, const char *other);

struct definition {
    void *address;       /* NULL if the library does not define the name */
    const char *version; /* "" if it has none */
    size_t size;
};

/* The library's own definition of a function or variable, in its default version. */
struct definition dynamic_definition(const struct link_map *library, const char *name);

struct import {
    const struct link_map *library;
    const char *name;
    void **slot;     /* where the loader has put its address */
    bool was_linked; /* the linker saw a definition, as it need not for a weak symbol */
};

typedef void import_visitor(const struct import *import, const void *context);
void dynamic_each_import(const struct link_map *library, import_visitor *visit,
                         const void *context);

/* The part of the hash table with which a look-up begins. If all is 0, the look-up ends there. */
struct export_index {
    uint32_t *words;
    size_t count;
};

struct export_index dynamic_export_index(const struct link_map *library);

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
