/* usage: weaken-imports LIBRARY
 *
 * Every child of a job inherits LD_PRELOAD, and its loader ends it if the preload needs anything
 * that the child's C library lacks. So this edits the linked recorder until musl and any glibc from
 * 2.17 on will load it. No linker has options for these edits. src/recorder/loader/mode.c then
 * finds what is missing, and keeps the recorder out of such a program. */
#include <elf.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OLDEST_GLIBC_MINOR = 17 };

static char *file;

struct table {
    void *start;
    size_t size;
    const char *strings;
};

/* Empty if the file has no section of that type. */
static struct table table_of(Elf64_Word type)
{
    const Elf64_Ehdr *header = (const void *)file;
    const Elf64_Shdr *sections = (const void *)(file + header->e_shoff);
    for (const Elf64_Shdr *at = sections; at < sections + header->e_shnum; at++)
        if (at->sh_type == type)
            return (struct table){file + at->sh_offset, at->sh_size,
                                  file + sections[at->sh_link].sh_offset};
    return (struct table){0};
}

static void weaken_symbols(void)
{
    struct table table = table_of(SHT_DYNSYM);
    Elf64_Sym *symbols = table.start;
    for (size_t i = 1; i < table.size / sizeof *symbols; i++)
        if (symbols[i].st_shndx == SHN_UNDEF)
            symbols[i].st_info = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(symbols[i].st_info));
}

/* musl answers to the names of glibc's libraries, but not to its loader's. glibc needs that itself,
 * so it is loaded all the same. */
static void drop_loader(void)
{
    struct table table = table_of(SHT_DYNAMIC);
    Elf64_Dyn *entries = table.start;
    size_t count = table.size / sizeof *entries, kept = 0;
    for (size_t i = 0; i < count; i++)
        if (entries[i].d_tag != DT_NEEDED ||
            strncmp(table.strings + entries[i].d_un.d_val, "ld-linux", strlen("ld-linux")) != 0)
            entries[kept++] = entries[i];
    while (kept < count)
        entries[kept++] = (Elf64_Dyn){.d_tag = DT_NULL};
}

static bool is_too_new(const char *version)
{
    static const char glibc[] = "GLIBC_2.";
    return strncmp(version, glibc, strlen(glibc)) == 0 &&
           strtol(version + strlen(glibc), NULL, 10) > OLDEST_GLIBC_MINOR;
}

static void take_version_from_symbols(Elf64_Half version)
{
    struct table table = table_of(SHT_GNU_versym);
    Elf64_Half *versions = table.start;
    for (size_t i = 0; i < table.size / sizeof *versions; i++)
        if (versions[i] == version)
            versions[i] = VER_NDX_GLOBAL;
}

/* The versions that are needed of one library lie in a row. */
static void drop_new_versions_of(Elf64_Verneed *library, const char *strings)
{
    Elf64_Vernaux *versions = (void *)((char *)library + library->vn_aux);
    Elf64_Half kept = 0;
    for (size_t i = 0; i < library->vn_cnt; i++)
        kept += !is_too_new(strings + versions[i].vna_name);
    if (!kept) /* a list cannot be empty */
        return;
    kept = 0;
    for (size_t i = 0; i < library->vn_cnt; i++)
        if (is_too_new(strings + versions[i].vna_name))
            take_version_from_symbols(versions[i].vna_other);
        else
            versions[kept++] = versions[i];
    for (size_t i = 0; i < kept; i++)
        versions[i].vna_next = i + 1 < kept ? sizeof *versions : 0;
    library->vn_cnt = kept;
}

/* glibc refuses a version that it does not have, even for a weak symbol. */
static void drop_new_versions(void)
{
    struct table table = table_of(SHT_GNU_verneed);
    for (char *at = table.start; at;) {
        Elf64_Verneed *library = (void *)at;
        drop_new_versions_of(library, table.strings);
        at = library->vn_next ? at + library->vn_next : NULL;
    }
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: weaken-imports LIBRARY\n", stderr);
        return 2;
    }
    struct stat status;
    int descriptor = open(argv[1], O_RDWR);
    if (descriptor < 0 || fstat(descriptor, &status) != 0 ||
        !(file = malloc((size_t)status.st_size)) ||
        pread(descriptor, file, (size_t)status.st_size, 0) != status.st_size) {
        perror(argv[1]);
        return 1;
    }
    if (status.st_size < (off_t)sizeof(Elf64_Ehdr) || memcmp(file, ELFMAG, SELFMAG) != 0 ||
        file[EI_CLASS] != ELFCLASS64) {
        fprintf(stderr, "%s is no 64-bit ELF file\n", argv[1]);
        return 1;
    }
    weaken_symbols();
    drop_loader();
    drop_new_versions();
    if (pwrite(descriptor, file, (size_t)status.st_size, 0) != status.st_size ||
        close(descriptor) != 0) {
        perror(argv[1]);
        return 1;
    }
    return 0;
}
