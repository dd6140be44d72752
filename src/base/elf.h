/* Function names for addresses in an ELF file. */
#pragma once

#include "base/memory.h"

enum { BUILD_ID_LIMIT = 32 };

/* Where a binary's build id is in its file, and what it was when the binary was loaded. */
struct build_id {
    uint64_t file_offset;
    size_t size;
    uint8_t bytes[BUILD_ID_LIMIT];
};

struct symbol_query {
    uint64_t address; /* as linked */
    uint32_t tag;     /* the caller's own */
    char *name;       /* demangled, without parameters; NULL if there is none; caller frees */
};

/* Names all `queries`, which it sorts, in one pass over the symbol table and with no index kept:
 * libtorch has half a million symbols. A file with another build id names nothing. */
void elf_name_functions(const char *path, const struct build_id *build_id,
                        struct symbol_query *queries, size_t count);
