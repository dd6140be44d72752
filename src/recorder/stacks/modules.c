#include "recorder/stacks/modules.h"

#include "base/hash.h"
#include "base/host.h"
#include "recorder/loader/libraries.h"
#include "recorder/loader/loader.h"

#include <limits.h>
#include <unistd.h>

static VEC(struct module *) modules;
static uint64_t unloads_seen;

struct search {
    uintptr_t address;
    struct module module;
    const char *name;
};

static void read_build_id(struct module *module, const ElfW(Phdr) * segment)
{
    const uint8_t *notes = (const uint8_t *)(module->bias + segment->p_vaddr);
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment->p_filesz;) {
        ElfW(Nhdr) note;
        memcpy(&note, notes + at, sizeof note);
        size_t content = at + sizeof note + ((size_t)note.n_namesz + 3) / 4 * 4;
        at = content + ((size_t)note.n_descsz + 3) / 4 * 4;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz <= BUILD_ID_LIMIT &&
            at <= segment->p_filesz) {
            module->build_id = (struct build_id){segment->p_offset + content, note.n_descsz, {0}};
            memcpy(module->build_id.bytes, notes + content, note.n_descsz);
        }
    }
}

static int examine(struct dl_phdr_info *info, size_t size UNUSED, void *context)
{
    struct search *search = context;
    struct module module = {.bias = info->dlpi_addr};
    for (const ElfW(Phdr) *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; at++) {
        uintptr_t start = module.bias + at->p_vaddr;
        if (at->p_type == PT_LOAD && search->address - start < at->p_memsz) {
            module.start = start;
            module.end = start + at->p_memsz;
        }
    }
    if (!module.end)
        return 0;
    for (const ElfW(Phdr) *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; at++)
        if (at->p_type == PT_NOTE)
            read_build_id(&module, at);
    search->module = module;
    search->name = info->dlpi_name;
    return 1;
}

/* NULL if there is no such file, as after the job has changed its folder. */
static char *in_working_folder(const char *name)
{
    struct buffer path = {0};
    AUTO_FREE char *folder = memory_zeroed(PATH_MAX);
    if (!getcwd(folder, PATH_MAX))
        return NULL;
    buffer_printf(&path, "%s/%s", strcmp(folder, "/") == 0 ? "" : folder,
                  starts_with(name, "./") ? name + 2 : name);
    if (access(buffer_string(&path), F_OK) != 0)
        vec_free(&path);
    return (char *)path.items;
}

static char *absolute_path(const char *name)
{
    char *path = *name == '/' ? NULL : *name ? in_working_folder(name) : host_own_program();
    return path ? path : memory_strdup(name);
}

/* A binary that was seen before keeps its module, or each dlclose would add to them. */
static struct module *adopt(struct module found)
{
    vec_each (known, &modules) {
        struct module *module = *known;
        if (!module->end && module->identity == found.identity) {
            module->start = found.start;
            module->end = found.end;
            module->bias = found.bias;
            free(found.path);
            return module;
        }
    }
    struct module *module = memcpy(memory_zeroed(sizeof found), &found, sizeof found);
    *vec_push(&modules) = module;
    return module;
}

struct module *module_at(uintptr_t address)
{
    if (unloads_seen != loader_unloads) {
        unloads_seen = loader_unloads;
        vec_each (known, &modules)
            (*known)->end = 0;
    }
    vec_each (known, &modules)
        if (address >= (*known)->start && address < (*known)->end)
            return *known;
    struct search search = {.address = address};
    if (!libraries_each(examine, &search))
        return NULL;
    struct module found = search.module;
    found.path = absolute_path(search.name);
    found.identity = hash_step(hash_bytes(found.path, strlen(found.path), 0),
                               hash_bytes(found.build_id.bytes, found.build_id.size, 0));
    return adopt(found);
}
