/* Whether this copy of the library records, or only passes calls on. That is settled when the job
 * first calls us, which may be before our constructors, and in the midst of a sanitizer's start. */
#pragma once

#include "base/memory.h"

#include <stdatomic.h>

/* A copy that does not record hides its exports, and passes on the calls that are already bound to
 * them. */
enum mode {
    MODE_OPEN,
    MODE_SETTLING,
    MODE_RECORDER,
    MODE_LATER_COPY, /* another copy comes first, and records */
    /* The C library lacks something that we import: it is musl, or older than this build. Only the
     * plainest of its functions may then be called, in constructors too. */
    MODE_OTHER_LIBC,
};

extern _Atomic enum mode settled_mode;

enum mode mode_settle(void);

static inline enum mode library_mode(void)
{
    enum mode settled = settled_mode;
    return settled > MODE_SETTLING ? settled : mode_settle();
}

/* With MODE_OTHER_LIBC, a function that is missing; NULL if an earlier copy is there to say so. */
const char *mode_missing_import(void);

struct link_map;

/* Whether it is any release of libcutrace.so, this one included. */
bool library_is_cutrace(const struct link_map *library);
