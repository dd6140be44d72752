#include "base/elf.h"

#include "base/host.h"

#include <elf.h>
#include <fcntl.h>
#include <libiberty/demangle.h>
#include <unistd.h>

enum { SYMBOLS_PER_READ = 4096, MANGLED_LIMIT = 4096, NAME_KEPT = 200 };

struct tables {
    Elf64_Shdr symbols, strings;
};

static bool read_section(int fd, const Elf64_Ehdr *elf, size_t index, Elf64_Shdr *section)
{
    return file_read_at(fd, section, sizeof *section, elf->e_shoff + index * sizeof *section) == 0;
}

/* Prefers the full table, which names static functions too. */
static bool find_tables(int fd, struct tables *tables)
{
    Elf64_Ehdr elf;
    if (file_read_at(fd, &elf, sizeof elf, 0) || memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    for (size_t i = 0; i < elf.e_shnum && tables->symbols.sh_type != SHT_SYMTAB; i++) {
        Elf64_Shdr section;
        if (!read_section(fd, &elf, i, &section))
            return false;
        if (section.sh_type == SHT_SYMTAB || section.sh_type == SHT_DYNSYM)
            tables->symbols = section;
    }
    return tables->symbols.sh_type &&
           read_section(fd, &elf, tables->symbols.sh_link, &tables->strings);
}

static bool is_same_build(int fd, const struct build_id *build_id)
{
    uint8_t bytes[BUILD_ID_LIMIT];
    return file_read_at(fd, bytes, build_id->size, build_id->file_offset) == 0 &&
           memcmp(bytes, build_id->bytes, build_id->size) == 0;
}

static int by_address(const void *left, const void *right)
{
    const struct symbol_query *a = left, *b = right;
    return compare_u64(a->address, b->address);
}

static void match_symbol(const Elf64_Sym *symbol, const struct symbol_query *queries, size_t count,
                         uint32_t *name_offsets)
{
    if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF)
        return;
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (queries[middle].address < symbol->st_value)
            low = middle + 1;
        else
            high = middle;
    }
    /* Global symbols come last, so they win over local aliases. */
    for (; low < count && queries[low].address - symbol->st_value < symbol->st_size; low++)
        name_offsets[low] = symbol->st_name;
}

static char *read_name(int fd, const Elf64_Shdr *strings, uint32_t offset)
{
    char mangled[MANGLED_LIMIT] = {0};
    if (!offset || offset >= strings->sh_size ||
        file_read_at(fd, mangled, min_u64(sizeof mangled - 1, strings->sh_size - offset),
                     strings->sh_offset + offset))
        return NULL;
    mangled[strcspn(mangled, ".@")] = '\0'; /* .cold, .isra.0 and symbol versions */
    char *name = cplus_demangle_v3(mangled, DMGL_NO_OPTS);
    if (!name)
        name = memory_strdup(mangled);
    if (strlen(name) > NAME_KEPT)
        memcpy(name + NAME_KEPT - 3, "...", 4);
    return name;
}

static void name_from_tables(int fd, const struct tables *tables, struct symbol_query *queries,
                             size_t count)
{
    AUTO_FREE uint32_t *name_offsets = memory_zeroed(count * sizeof *name_offsets);
    AUTO_FREE Elf64_Sym *symbols = memory_zeroed(SYMBOLS_PER_READ * sizeof *symbols);
    size_t total = tables->symbols.sh_size / sizeof *symbols;
    for (size_t first = 0; first < total; first += SYMBOLS_PER_READ) {
        size_t batch = min_u64(SYMBOLS_PER_READ, total - first);
        if (file_read_at(fd, symbols, batch * sizeof *symbols,
                         tables->symbols.sh_offset + first * sizeof *symbols))
            break;
        for (size_t i = 0; i < batch; i++)
            match_symbol(&symbols[i], queries, count, name_offsets);
    }
    for (size_t i = 0; i < count; i++)
        queries[i].name = read_name(fd, &tables->strings, name_offsets[i]);
}

void elf_name_functions(const char *path, const struct build_id *build_id,
                        struct symbol_query *queries, size_t count)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    struct tables tables = {0};
    qsort(queries, count, sizeof *queries, by_address);
    if (is_same_build(fd, build_id) && find_tables(fd, &tables))
        name_from_tables(fd, &tables, queries, count);
    close(fd);
}
