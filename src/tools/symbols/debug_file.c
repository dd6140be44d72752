#include "tools/symbols/debug_file.h"

#include "base/bytes.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define SYSTEM_FOLDER "/usr/lib/debug"

struct search {
    const char *build_id;
    bool takes_any; /* a file of that build need not have DWARF */
    Dwarf *found;
    char *found_at;
    char *link; /* the name of its debug file, as a stripped binary gives it */
};

/* Opening a device can act on it, and /proc and /sys have regular files that block. */
static bool is_plain_file(const char *path)
{
    struct stat status;
    struct statfs filesystem;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           status.st_size >= (off_t)sizeof(Elf64_Ehdr) && statfs(path, &filesystem) == 0 &&
           filesystem.f_type != PROC_SUPER_MAGIC && filesystem.f_type != SYSFS_MAGIC;
}

static Elf *open_elf(const char *path)
{
    int fd = is_plain_file(path) ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    if (fd < 0)
        return NULL;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (elf)
        elf_cntl(elf, ELF_C_FDREAD); /* lets go of the descriptor */
    close(fd);
    return elf;
}

static char *to_hex(const uint8_t *bytes, ssize_t size)
{
    struct buffer digits = {0};
    for (ssize_t i = 0; i < size; i++)
        buffer_printf(&digits, "%02x", bytes[i]);
    return (char *)buffer_string(&digits);
}

static bool has_build_id(Elf *elf, const char *wanted)
{
    const void *bytes = NULL;
    ssize_t size = elf_kind(elf) == ELF_K_ELF ? dwelf_elf_gnu_build_id(elf, &bytes) : 0;
    AUTO_FREE char *own = to_hex(bytes, size);
    return strcmp(own, wanted) == 0;
}

PRINTF(2) static void try_path(struct search *search, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    char *path = memory_format(format, values);
    va_end(values);
    Elf *elf = search->found_at ? NULL : open_elf(path);
    if (elf && has_build_id(elf, search->build_id)) {
        if (search->takes_any) {
            search->found_at = path;
            elf_end(elf);
            return;
        }
        GElf_Word checksum;
        const char *link = dwelf_elf_gnu_debuglink(elf, &checksum);
        if (link && !search->link)
            search->link = memory_strdup(path_leaf(link));
        search->found = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
        if (search->found) {
            search->found_at = path;
            return;
        }
    }
    elf_end(elf);
    free(path);
}

/* The places that gdb knows, and a plain copy of the binary. */
static void try_folder(struct search *search, const char *folder, const char *binary)
{
    const char *leaf = path_leaf(binary);
    try_path(search, "%s/.build-id/%.2s/%s.debug", folder, search->build_id, search->build_id + 2);
    try_path(search, "%s/%s", folder, leaf);
    if (search->link) {
        try_path(search, "%s/%s", folder, search->link);
        try_path(search, "%s/.debug/%s", folder, search->link);
        try_path(search, "%s/%.*s%s", folder, (int)(leaf - binary), binary, search->link);
    }
    try_path(search, "%s/%s.debug", folder, leaf);
}

static void try_everywhere(struct search *search, const char *binary)
{
    const char *setting = getenv("CUTRACE_DEBUG_PATH");
    if (*binary == '/') {
        AUTO_FREE char *beside = memory_strdup(binary);
        *strrchr(beside, '/') = '\0';
        try_folder(search, beside, binary);
    }
    /* Function names are not taken from the system's debug files. The recorder never reads those,
     * so a killed run would get other names than one that ended. */
    AUTO_FREE char *list =
        memory_printf("%s:%s", setting ? setting : "", search->takes_any ? "" : SYSTEM_FOLDER);
    for (char *rest = list, *folder; (folder = strsep(&rest, ":"));)
        if (*folder)
            try_folder(search, folder, binary);
}

static bool is_build_id(const char *text)
{
    return strlen(text) > 2 && !text[strspn(text, "0123456789abcdef")];
}

/* dwz moves what several debug files share into one more. Left to itself, libdw would open
 * whatever the link names. */
static bool link_shared_part(const struct search *search)
{
    const char *name;
    const void *bytes;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(search->found, &name, &bytes);
    if (size <= 0)
        return size == 0;
    AUTO_FREE char *build_id = to_hex(bytes, size), *own = realpath(search->found_at, NULL);
    struct search shared = {.build_id = build_id};
    if (own && *name != '/')
        try_path(&shared, "%.*s%s", (int)(path_leaf(own) - own), own, name);
    try_everywhere(&shared, name);
    if (shared.found)
        dwarf_setalt(search->found, shared.found);
    free(shared.found_at);
    free(shared.link);
    return shared.found;
}

Dwarf *debug_file_find(const char *binary, const char *build_id)
{
    struct search search = {.build_id = build_id};
    if (is_build_id(build_id))
        try_everywhere(&search, binary);
    if (search.found && !link_shared_part(&search)) {
        Elf *elf = dwarf_getelf(search.found);
        dwarf_end(search.found);
        elf_end(elf);
        search.found = NULL;
    }
    free(search.found_at);
    free(search.link);
    return search.found;
}

char *binary_find(const char *binary, const char *build_id)
{
    struct search search = {.build_id = build_id, .takes_any = true};
    if (!is_build_id(build_id))
        return NULL;
    if (*binary == '/')
        try_path(&search, "%s", binary);
    try_everywhere(&search, binary);
    return search.found_at;
}
