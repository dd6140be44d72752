#include "tools/input/file_names.h"

#include "base/hash.h"
#include "trace/header.h"

#include <errno.h>
#include <unistd.h>

#define COMPRESSORS ".gz", ".zst", ".zstd", ".xz", ".bz2"
#define OTHER_COMPRESSORS ".lz4", ".lzo", ".lz", ".lzma", ".br", ".Z"
#define OTHER_ARCHIVES ".7z", ".rar"
#define SUFFIXES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The length of the one of `suffixes` that ends the first `length` bytes, or 0. */
static size_t suffix_of(const char *name, size_t length, const char *const *suffixes)
{
    for (; *suffixes; suffixes++) {
        size_t size = strlen(*suffixes);
        if (size <= length && memcmp(name + length - size, *suffixes, size) == 0)
            return size;
    }
    return 0;
}

size_t name_plain_length(const char *name)
{
    size_t length = strlen(name);
    return length - suffix_of(name, length, SUFFIXES(COMPRESSORS, OTHER_COMPRESSORS));
}

uint64_t name_key(const char *name)
{
    return hash_bytes(name, name_plain_length(name), 0);
}

enum name_kind name_kind(const char *name)
{
    const char *leaf = path_leaf(name), *backslash = strrchr(leaf, '\\');
    size_t length = name_plain_length(name);
    /* macOS puts "._NAME" beside each file that it copies to another filesystem or archives. */
    if (starts_with(backslash ? backslash + 1 : leaf, "._"))
        return NAME_OTHER;
    if (suffix_of(name, length, SUFFIXES(TRACE_SUFFIX)))
        return NAME_TRACE;
    if (suffix_of(name, length, SUFFIXES(".pickle", ".pkl")))
        return NAME_SNAPSHOT;
    if (suffix_of(name, length,
                  SUFFIXES(".zip", ".tar", ".tgz", ".tzst", ".txz", ".tbz2", OTHER_ARCHIVES)))
        return NAME_ARCHIVE;
    return NAME_OTHER;
}

char *name_on_disk(const char *path)
{
    static const char *const suffixes[] = {"", COMPRESSORS, OTHER_COMPRESSORS};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char *name = memory_printf("%s%s", path, suffixes[i]);
        if (access(name, F_OK) == 0 || errno != ENOENT)
            return name;
        free(name);
    }
    return NULL;
}

bool name_is_unsupported(const char *name)
{
    return suffix_of(name, strlen(name), SUFFIXES(OTHER_COMPRESSORS, OTHER_ARCHIVES));
}

size_t name_report_suffix(const char *name)
{
    size_t plain = name_plain_length(name);
    size_t suffix = suffix_of(name, plain, SUFFIXES(".oom.txt", ".last-oom.txt", ".dump.txt"));
    return suffix ? suffix + strlen(name) - plain : 0;
}

const char *name_without_start(const char *name)
{
    while (name && (*name == '/' || starts_with(name, "./")))
        name++;
    return name;
}
