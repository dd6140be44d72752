/* Source files and lines for native frames, from the binaries on this machine. A binary is opened
 * only when one of its frames is shown, and each answer serves every rank. One thread only. */
#include "tools/symbols/native.h"

#include "base/hash.h"
#include "base/ordmap.h"
#include "tools/symbols/debug_file.h"

#include <dwarf.h>

/* A range of code from one compilation unit. */
struct unit_range {
    uint64_t end;
    Dwarf_Die unit;
    bool has_scopes;
};

struct binary {
    struct line_finder finder; /* first, so that a pointer to it is one to the binary */
    char *path, *build_id;
    bool opened;
    struct ordmap ranges;  /* by start; empty if this machine has no DWARF for it */
    struct ordmap answers; /* of struct source_line, by address */
};

static struct {
    struct ordmap binaries; /* of pointers, by a hash of path and build id */
    bool disabled;
} known = {.binaries.item_size = sizeof(struct binary *)};

/* dwarf_addrdie would need .debug_aranges, which clang leaves out. */
static void list_ranges(struct binary *binary)
{
    Dwarf *dwarf = debug_file_find(binary->path, binary->build_id);
    Dwarf_Die unit;
    uint8_t type;
    for (Dwarf_CU *at = NULL;
         dwarf && !dwarf_get_units(dwarf, at, &at, NULL, &type, &unit, NULL);) {
        Dwarf_Addr base, start, end;
        if (type != DW_UT_compile && type != DW_UT_skeleton)
            continue;
        /* Code that the linker dropped is at 0. A skeleton's scopes are in a .dwo, which libdw
         * would open unchecked. */
        for (ptrdiff_t next = 0; (next = dwarf_ranges(&unit, next, &base, &start, &end)) > 0;)
            if (start && start < end)
                *(struct unit_range *)ordmap_obtain(&binary->ranges, start) =
                    (struct unit_range){end, unit, type == DW_UT_compile};
    }
    binary->opened = true;
}

static uint64_t number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : UNKNOWN;
}

enum { DEEPEST_SCOPE = 256 };

typedef VEC(Dwarf_Die) die_list;

/* Lists the inlined calls that hold `address`, outermost first. A function's code lies outside
 * whatever declares it, be that a namespace, a class or, for a lambda, another function. */
static bool find_calls(Dwarf_Die *scope, uint64_t address, die_list *calls, size_t depth)
{
    Dwarf_Die child;
    if (depth == DEEPEST_SCOPE || dwarf_child(scope, &child) != 0)
        return false;
    do {
        bool holds = dwarf_haspc(&child, address) > 0;
        if (holds && dwarf_tag(&child) == DW_TAG_inlined_subroutine)
            *vec_push(calls) = child;
        if (find_calls(&child, address, calls, depth + 1) || holds)
            return true;
    } while (dwarf_siblingof(&child, &child) == 0);
    return false;
}

/* Where cudaMalloc's template, Thrust and the standard library come from. */
static bool is_system_header(const char *file)
{
    static const char *const parts[] = {"/usr/include/", "/include/c++/",  "/include/cuda",
                                        "/include/crt/", "/include/cccl/", "/include/thrust/",
                                        "/include/cub/"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (strstr(file, parts[i]))
            return true;
    return false;
}

/* Moves `source` out of system headers, to the line that they were inlined into. */
static void follow_inlining(Dwarf_Die *unit, uint64_t address, struct source_line *source)
{
    AUTO_FREE die_list calls = {0};
    Dwarf_Files *files;
    size_t file_count;
    if (dwarf_getsrcfiles(unit, &files, &file_count) == 0)
        find_calls(unit, address, &calls, 0);
    for (; calls.count && is_system_header(source->file); calls.count--) {
        Dwarf_Die *call = &calls.items[calls.count - 1];
        const char *file = dwarf_filesrc(files, number_of(call, DW_AT_call_file), NULL, NULL);
        uint64_t line = number_of(call, DW_AT_call_line);
        if (!file || !line || line == UNKNOWN)
            break;
        *source = (struct source_line){file, line, NULL};
    }
    source->inlined = calls.count ? dwarf_diename(&calls.items[calls.count - 1]) : NULL;
}

static char *whole_path(Dwarf_Die *unit, const char *file)
{
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
    if (*file == '/' || !folder || *folder != '/')
        return printable_copy(file);
    AUTO_FREE char *path = memory_printf("%s/%s", folder, file);
    return printable_copy(path);
}

static struct source_line look_up(const struct binary *binary, uint64_t address)
{
    struct unit_range *range = ordmap_floor(&binary->ranges, address);
    Dwarf_Line *row =
        range && address < range->end ? dwarf_getsrc_die(&range->unit, address) : NULL;
    struct source_line source = {.file = dwarf_linesrc(row, NULL, NULL)};
    int line = 0;
    if (!range || !source.file || dwarf_lineno(row, &line) != 0 || line <= 0)
        return (struct source_line){0};
    source.line = (uint64_t)line;
    if (range->has_scopes)
        follow_inlining(&range->unit, address, &source);
    source.file = whole_path(&range->unit, source.file);
    source.inlined = source.inlined ? printable_copy(source.inlined) : NULL;
    return source;
}

static struct source_line find(struct line_finder *finder, uint64_t address)
{
    struct binary *binary = (struct binary *)finder;
    if (!binary->opened)
        list_ranges(binary);
    if (!ordmap_find(&binary->answers, address))
        *(struct source_line *)ordmap_obtain(&binary->answers, address) = look_up(binary, address);
    return *(struct source_line *)ordmap_find(&binary->answers, address);
}

/* The C library gets no lines. Every stack begins there, and unpacking its compressed DWARF would
 * take longer than a report. */
static bool is_c_library(const char *path)
{
    return starts_with_any(path_leaf(path), "libc.so libpthread.so ld-linux");
}

/* NULL if the binary is to have no lines. */
static struct line_finder *finder_of(const struct catalog *catalog, const char *path)
{
    const char *build_id = catalog_build_id(catalog, path);
    if (!build_id || is_c_library(path))
        return NULL;
    struct binary **binary =
        ordmap_obtain(&known.binaries, hash_text(hash_text(0, path), build_id));
    if (!*binary) {
        *binary = memory_zeroed(sizeof **binary);
        **binary = (struct binary){.finder = {find},
                                   .path = memory_strdup(path),
                                   .build_id = memory_strdup(build_id),
                                   .ranges.item_size = sizeof(struct unit_range),
                                   .answers.item_size = sizeof(struct source_line)};
    }
    return &(*binary)->finder;
}

void native_lines_attach_frame(const struct catalog *catalog, struct frame *frame)
{
    if (!known.disabled && !frame->python && !frame->lines)
        frame->lines = finder_of(catalog, frame->file);
}

void native_lines_attach(struct catalog *catalog)
{
    enum { MOST_BINARIES = 4096 };                      /* each costs a search of the notes */
    CLEANUP(hash_clear) struct hash_table firsts = {0}; /* by path: its first frame's id, plus 1 */
    vec_each (frame, &catalog->frames) {
        if (known.disabled || !frame->file || frame->python || firsts.count == MOST_BINARIES)
            continue;
        uint64_t key = hash_text(0, frame->file), first = hash_get(&firsts, key);
        frame->lines =
            first ? catalog->frames.items[first - 1].lines : finder_of(catalog, frame->file);
        if (!first)
            hash_put(&firsts, key, (uint64_t)(frame - catalog->frames.items) + 1);
    }
}

void native_lines_disable(void)
{
    known.disabled = true;
}
