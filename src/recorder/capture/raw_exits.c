/* Whether the process has code that ends it by a system call of its own, which no hook can see and
 * no reader can tell from a kill. It looks for Go's runtime, and for such a call in the program or
 * in a small library. */
#include "recorder/capture/process.h"

#include "base/hash.h"
#include "base/host.h"
#include "recorder/loader/arch.h"
#include "recorder/loader/libraries.h"
#include "recorder/loader/link_map.h"
#include "recorder/loader/loader_locks.h"

#include <fcntl.h>
#include <unistd.h>

/* The job's first allocation waits for this reading, and PyTorch alone has gigabytes of code. */
#define PROGRAM_CODE_READ (32 * MIB)
#define LARGEST_LIBRARY_CODE (256 * KIB)

static struct hash_table seen;

struct new_code {
    size_t count;
    struct code {
        uint64_t key;
        const char *start;
        size_t size; /* to be read */
    } segments[64];
};

/* The exit calls of the loader and of the C library, which is too large, are in every process. */
static size_t size_to_read(const struct dl_phdr_info *binary, size_t size)
{
    if (binary->dlpi_name == libraries_first()->l_name)
        return min_u64(size, PROGRAM_CODE_READ);
    return size <= LARGEST_LIBRARY_CODE && binary->dlpi_addr != _r_debug.r_ldbase ? size : 0;
}

static int list_new_code(struct dl_phdr_info *binary, size_t size UNUSED, void *context)
{
    struct new_code *found = context;
    for (size_t i = 0; i < binary->dlpi_phnum && found->count < COUNT_OF(found->segments); i++) {
        const ElfW(Phdr) *segment = &binary->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        uintptr_t start = binary->dlpi_addr + segment->p_vaddr;
        uint64_t key = hash_step(hash_step(0, start), segment->p_filesz);
        if (!hash_get(&seen, key))
            found->segments[found->count++] =
                (struct code){key, (const char *)start, size_to_read(binary, segment->p_filesz)};
    }
    return found->count == COUNT_OF(found->segments);
}

/* The library may be unloaded meanwhile, since holding the list this long would stall hooks. So
 * the kernel does the reading, through a file: a sandbox may kill for process_vm_readv. */
static bool has_exit_call(struct code code)
{
    enum { STEP = 32768 };
    uint8_t part[STEP + EXIT_CALL_SPAN];
    bool found = false;
    int memory = code.size ? open("/proc/self/mem", O_RDONLY | O_CLOEXEC) : -1;
    for (size_t at = 0; memory >= 0 && !found && at < code.size; at += STEP) {
        size_t size = min_u64(sizeof part, code.size - at);
        found = !file_read_at(memory, part, size, (uintptr_t)code.start + at) &&
                arch_has_exit_call(part, size);
    }
    if (memory >= 0)
        close(memory);
    return found;
}

/* Every binary that cgo builds exports this, however large or stripped it is. */
static void find_go(void *found)
{
    for (const struct link_map *library = libraries_first(); library; library = library->l_next)
        *(bool *)found |= dynamic_definition(library, "_cgo_topofstack").address != NULL;
}

bool raw_exits_find(void)
{
    for (bool found = false;;) {
        struct new_code code = {0};
        libraries_each(list_new_code, &code);
        if (code.count)
            libraries_hold(find_go, &found);
        for (size_t i = 0; i < code.count; i++) {
            hash_put(&seen, code.segments[i].key, true);
            found = found || has_exit_call(code.segments[i]);
        }
        if (found || code.count < COUNT_OF(code.segments))
            return found;
    }
}
