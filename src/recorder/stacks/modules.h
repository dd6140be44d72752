/* Which loaded binary an address belongs to. Callers serialize; a module is never freed. */
#pragma once

#include "base/elf.h"

/* One segment of a binary: another library may lie in the gap between two. */
struct module {
    uintptr_t start, end, bias; /* `end` is 0 while it may be unloaded */
    char *path;
    struct build_id build_id;
    uint64_t identity; /* equal for every load of one binary */
    bool is_recorded;  /* the trace has had its build id */
};

/* NULL for generated code. */
struct module *module_at(uintptr_t address);
