#include "recorder/loader/dynamic.h"

#include <sys/auxv.h>

enum { VERSION_HIDDEN = 0x8000, WORD_BITS = 64 };

bool dynamic_same_name(const char *one, const char *other)
{
    while (*one && *one == *other)
        one++, other++;
    return *one == *other;
}

static const ElfW(Dyn) * entry_of(const struct link_map *library, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = library->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry;
    return NULL;
}

/* The loader relocates some entries in place, and none of the vDSO's. gVisor and old kernels link
 * the vDSO in the top half of the address space, where nothing is ever loaded. */
static const void *table(const struct link_map *library, ElfW(Sxword) tag)
{
    const ElfW(Dyn) *entry = entry_of(library, tag);
    if (!entry)
        return NULL;
    uintptr_t address = entry->d_un.d_ptr;
    bool is_as_linked = address < library->l_addr || (intptr_t)address < 0;
    return (const void *)(is_as_linked ? address + library->l_addr : address);
}

struct search {
    const char *name, *strings;
    const ElfW(Sym) * symbols;
    const ElfW(Versym) * versions;
};

static struct search search_in(const struct link_map *library, const char *name)
{
    return (struct search){name, table(library, DT_STRTAB), table(library, DT_SYMTAB),
                           table(library, DT_VERSYM)};
}

static bool matches(const struct search *search, uint32_t index)
{
    if (!search->symbols || !search->strings)
        return false;
    const ElfW(Sym) *symbol = &search->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS &&
           ELF64_ST_BIND(symbol->st_info) != STB_LOCAL &&
           ELF64_ST_TYPE(symbol->st_info) != STT_TLS &&
           !(search->versions && search->versions[index] & VERSION_HIDDEN) &&
           dynamic_same_name(search->strings + symbol->st_name, search->name);
}

/* Each of these gives the symbol's index, or 0. */
static uint32_t find_by_gnu_hash(const struct link_map *library, const uint32_t *header,
                                 const char *name)
{
    uint32_t bucket_count = header[0], first_hashed = header[1], filter_words = header[2];
    const uint64_t *filter = (const void *)(header + 4);
    const uint32_t *buckets = (const void *)(filter + filter_words);
    uint32_t hash = 5381;
    for (const unsigned char *at = (const void *)name; *at; at++)
        hash = hash * 33 + *at;
    if (!bucket_count || !(filter[hash / WORD_BITS & (filter_words - 1)] >> hash % WORD_BITS & 1))
        return 0;
    struct search search = search_in(library, name);
    for (uint32_t index = buckets[hash % bucket_count]; index; index++) {
        /* A symbol's hash, whose lowest bit is set for the last of its bucket. */
        uint32_t link = buckets[bucket_count + index - first_hashed];
        if ((link | 1) == (hash | 1) && matches(&search, index))
            return index;
        if (link & 1)
            break;
    }
    return 0;
}

static uint32_t find_by_sysv_hash(const struct link_map *library, const uint32_t *header,
                                  const char *name)
{
    uint32_t bucket_count = header[0], hash = 0;
    const uint32_t *buckets = header + 2, *chains = buckets + bucket_count;
    for (const unsigned char *at = (const void *)name; *at; at++) {
        hash = (hash << 4) + *at;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    struct search search = search_in(library, name);
    uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0;
    while (index && !matches(&search, index))
        index = chains[index];
    return index;
}

static const char *version_of(const struct link_map *library, const struct search *search,
                              uint32_t index)
{
    if (!search->versions || search->versions[index] <= VER_NDX_GLOBAL)
        return "";
    for (const char *at = table(library, DT_VERDEF); at;) {
        const ElfW(Verdef) *version = (const void *)at;
        if (version->vd_ndx == search->versions[index])
            return search->strings + ((const ElfW(Verdaux) *)(at + version->vd_aux))->vda_name;
        at = version->vd_next ? at + version->vd_next : NULL;
    }
    return "";
}

struct definition dynamic_definition(const struct link_map *library, const char *name)
{
    const uint32_t *gnu = table(library, DT_GNU_HASH), *sysv = gnu ? NULL : table(library, DT_HASH);
    uint32_t index = gnu    ? find_by_gnu_hash(library, gnu, name)
                     : sysv ? find_by_sysv_hash(library, sysv, name)
                            : 0;
    struct search search = index ? search_in(library, name) : (struct search){0};
    if (!search.symbols)
        return (struct definition){NULL, "", 0};
    const ElfW(Sym) *symbol = &search.symbols[index];
    void *address = (void *)(library->l_addr + symbol->st_value);
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        address = ((void *(*)(unsigned long))address)(getauxval(AT_HWCAP));
    return (struct definition){address, version_of(library, &search, index), symbol->st_size};
}

void dynamic_each_import(const struct link_map *library, import_visitor *visit, const void *context)
{
    static const ElfW(Sxword) kinds[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    struct search search = search_in(library, NULL);
    for (size_t kind = 0; search.symbols && search.strings && kind < COUNT_OF(kinds); kind++) {
        const ElfW(Rela) *relocations = table(library, kinds[kind][0]);
        const ElfW(Dyn) *size = entry_of(library, kinds[kind][1]);
        for (size_t i = 0; relocations && size && i < size->d_un.d_val / sizeof *relocations; i++) {
            const ElfW(Sym) *symbol = &search.symbols[ELF64_R_SYM(relocations[i].r_info)];
            if (symbol->st_name && symbol->st_shndx == SHN_UNDEF)
                visit(&(struct import){library, search.strings + symbol->st_name,
                                       (void **)(library->l_addr + relocations[i].r_offset),
                                       ELF64_ST_TYPE(symbol->st_info) != STT_NOTYPE},
                      context);
        }
    }
}

struct export_index dynamic_export_index(const struct link_map *library)
{
    uint32_t *gnu = (void *)table(library, DT_GNU_HASH), *sysv = (void *)table(library, DT_HASH);
    if (gnu) /* its filter */
        return (struct export_index){gnu + 4, gnu[2] * (sizeof(uint64_t) / sizeof *gnu)};
    return sysv ? (struct export_index){sysv + 2, sysv[0]} : (struct export_index){0};
}

const char *dynamic_version_needed(const struct link_map *library, const char *prefix)
{
    const char *strings = table(library, DT_STRTAB);
    for (const char *at = table(library, DT_VERNEED); at && strings;) {
        const ElfW(Verneed) *file = (const void *)at;
        const ElfW(Vernaux) *version = (const void *)(at + file->vn_aux);
        if (starts_with(strings + version->vna_name, prefix))
            return strings + version->vna_name;
        at = file->vn_next ? at + file->vn_next : NULL;
    }
    return NULL;
}

const char *dynamic_soname(const struct link_map *library)
{
    const ElfW(Dyn) *entry = entry_of(library, DT_SONAME);
    return entry ? (const char *)table(library, DT_STRTAB) + entry->d_un.d_val : "";
}

const char *dynamic_next_needed(struct needed_names *names)
{
    if (!names->entry) {
        names->entry = names->library->l_ld;
        names->strings = table(names->library, DT_STRTAB);
    }
    for (; names->strings && names->entry->d_tag != DT_NULL; names->entry++)
        if (names->entry->d_tag == DT_NEEDED)
            return names->strings + names->entry++->d_un.d_val;
    return NULL;
}
