/* The dynamic loader's list of libraries, read where it lies in memory. Reading it takes no lock,
 * so a caller that follows the list past the C library must be inside libraries_hold. */
#pragma once

#include "recorder/loader/dynamic.h"

/* The loader runs the ifunc resolvers of the job's libraries before it relocates a preload, and a
 * resolver may call our exports. Nothing that we import can be used until then, errno included. */
UNSANITIZED static inline bool is_relocated(void)
{
    static const void *volatile self = (const void *)&self;
    return self == &self;
}

/* The program is the first library, and l_next gives the others in the order of loading. */
const struct link_map *libraries_first(void);
const struct link_map *libraries_ours(void);
/* The libraries that follow this one in the list come after us in a look-up. It is ours, or after
 * patch_put_us_first the program, and then ours is among those that follow. */
const struct link_map *libraries_our_place(void);

/* Whether a dependency on `name` means this library, whose dynamic_soname is `soname`. */
bool library_is_named(const struct link_map *library, const char *soname, const char *name);
const struct link_map *library_named(const char *name);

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

bool segments_hold(struct segments segments, uintptr_t base, const void *address);

/* For a shared library that stays loaded. */
struct segments library_segments(const struct link_map *library);

/* Looks for glibc's private members of a link map, and returns whether they were recognized. It
 * calls dl_iterate_phdr, so it is for the start. */
bool link_map_learn_layout(void);
bool link_map_layout_is_known(void);

/* The library's index in the global scope. It needs the layout. */
#define NOT_GLOBAL SIZE_MAX
size_t link_map_scope_rank(const struct link_map *library);

/* These edit the tables by which the loader binds a library. They are for the recorder, its other
 * copies and its unwinder. Only a late start, which the job itself asks for, edits the job's. */

/* Moves us from anywhere in the global scope to where the first preload stands. It needs the
 * layout, and the loader's lock. */
void patch_put_us_first(void);
/* Makes the library's calls of an import go to `function`. */
void patch_import(const struct import *import, void *function);
/* From now on no look-up finds the library's exports. What is bound to them stays bound. */
void patch_hide_exports(const struct link_map *library);
