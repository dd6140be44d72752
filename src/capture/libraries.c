#include "capture/libraries.h"

#include "base/wakeup.h"

#include <pthread.h>

#define FORK_WAIT MILLISECONDS(1000)

/* A child that is forked while another thread holds the list could never load a library. Neither
 * side waits for ever, since a fork handler of the job's may be waiting for the other. */
static struct {
    _Atomic int readers, forks;
    _Atomic uint64_t deadline;
    _Atomic pthread_t forking_thread;
    struct wakeup change;
} gate;

static void before_fork(void)
{
    gate.deadline = now_ns() + FORK_WAIT;
    gate.forking_thread = pthread_self();
    gate.forks++;
    wait_until(&gate.change, !gate.readers, gate.deadline);
}

static void after_fork(void)
{
    gate.forks--;
    wake(&gate.change);
}

static void after_fork_in_child(void)
{
    gate.forks = gate.readers = 0;
}

static void leave_gate(void)
{
    gate.readers--;
    if (gate.forks)
        wake(&gate.change);
}

static void enter_gate(void)
{
    gate.readers++;
    while (gate.forks && !pthread_equal(gate.forking_thread, pthread_self()) &&
           now_ns() < gate.deadline) {
        leave_gate();
        wait_until(&gate.change, !gate.forks, gate.deadline);
        gate.readers++;
    }
}

static void iterate(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context)
{
    enter_gate();
    dl_iterate_phdr(visit, context);
    leave_gate();
}

struct held_work {
    void (*work)(void *);
    void *argument;
};

static int run_held(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)info, (void)size;
    const struct held_work *held = context;
    held->work(held->argument);
    return 1;
}

void libraries_hold(void (*work)(void *), void *argument)
{
    iterate(run_held, &(struct held_work){work, argument});
}

const struct link_map *libraries_first(void)
{
    return _r_debug.r_map;
}

const struct link_map *libraries_ours(void)
{
    const struct link_map *library = libraries_first();
    while (library && library->l_ld != _DYNAMIC)
        library = library->l_next;
    return library;
}

static bool holds(const struct dl_phdr_info *info, uintptr_t address)
{
    for (const ElfW(Phdr) *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; at++)
        if (at->p_type == PT_LOAD && address - info->dlpi_addr - at->p_vaddr < at->p_memsz)
            return true;
    return false;
}

struct path_search {
    const void *address;
    const char *path;
};

static int find_path(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct path_search *search = context;
    if (holds(info, (uintptr_t)search->address))
        search->path = info->dlpi_name;
    return search->path != NULL;
}

const char *library_path_of(const void *address)
{
    struct path_search search = {address, NULL};
    iterate(find_path, &search);
    return search.path ? search.path : "";
}

const struct link_map *library_at(const void *address)
{
    struct path_search search = {address, NULL};
    dl_iterate_phdr(find_path, &search);
    const struct link_map *library = libraries_first();
    while (library && library->l_name != search.path)
        library = library->l_next;
    return library;
}

struct tally {
    const char *prefix;
    const uintptr_t *addresses;
    size_t count, within;
};

static int count_within(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct tally *tally = context;
    if (starts_with(path_leaf(info->dlpi_name), tally->prefix))
        for (size_t i = 0; i < tally->count; i++)
            tally->within += holds(info, tally->addresses[i]);
    return 0;
}

size_t libraries_count_within(const char *prefix, const uintptr_t *addresses, size_t count)
{
    struct tally tally = {prefix, addresses, count, 0};
    iterate(count_within, &tally);
    return tally.within;
}

static int read_unloads(struct dl_phdr_info *info, size_t size, void *unloads)
{
    (void)size;
    *(uint64_t *)unloads = info->dlpi_subs;
    return 1;
}

uint64_t libraries_unloaded(void)
{
    uint64_t unloads = 0;
    iterate(read_unloads, &unloads);
    return unloads;
}

bool library_is_named(const struct link_map *library, const char *soname, const char *name)
{
    if (*soname && strcmp(soname, name) == 0)
        return true;
    return strcmp(strchr(name, '/') ? library->l_name : path_leaf(library->l_name), name) == 0;
}

const struct link_map *library_named(const char *name)
{
    const struct link_map *library = libraries_first();
    while (library && !library_is_named(library, dynamic_soname(library), name))
        library = library->l_next;
    return library;
}

/* No public call tells the global scope without the loader's lock. It is the list in these members
 * of the program's link map. Their place there varies by release; their order does not. */
struct private_members {
    const ElfW(Phdr) * segments;
    ElfW(Addr) entry;
    ElfW(Half) segment_count, dynamic_count;
    const struct link_map *const volatile *_Atomic scope;
    _Atomic unsigned scope_count;
};

static int find_private_members(struct dl_phdr_info *program, size_t size, void *found)
{
    enum { WORDS_IN_ANY_LINK_MAP = 128 };
    (void)size;
    const uintptr_t *words = (const void *)libraries_first();
    for (size_t i = 0; i < WORDS_IN_ANY_LINK_MAP; i++) {
        const struct private_members *members = (const void *)&words[i];
        if (members->segments == program->dlpi_phdr &&
            members->segment_count == program->dlpi_phnum && members->scope_count &&
            (uintptr_t)members->scope > UINT16_MAX) {
            *(const struct private_members **)found = members;
            break;
        }
    }
    return 1;
}

/* Stands in for the global scope under a glibc whose link map is not recognized. */
static _Atomic size_t libraries_at_start = SIZE_MAX;

static size_t rank_at_start(const struct link_map *library)
{
    size_t rank = 0;
    for (; library->l_prev; library = library->l_prev)
        rank++;
    return rank < libraries_at_start ? rank : NOT_GLOBAL;
}

/* dlopen may replace the list meanwhile, and dlclose may shift it down. Hence the search from the
 * end, and the second look. Entries are only compared. */
__attribute__((no_sanitize("address", "thread"))) size_t
library_global_rank(const struct link_map *library)
{
    const struct private_members *members = NULL;
    dl_iterate_phdr(find_private_members, &members);
    if (!members)
        return rank_at_start(library);
    for (;;) {
        size_t rank = members->scope_count;
        const struct link_map *const volatile *scope = members->scope;
        while (rank && scope[rank - 1] != library)
            rank--;
        if (scope == members->scope)
            return rank ? rank - 1 : NOT_GLOBAL;
    }
}

struct global_search {
    const char *name;
    void *address;
};

static void find_global(void *argument)
{
    struct global_search *search = argument;
    size_t best = NOT_GLOBAL;
    for (const struct link_map *library = libraries_first(); library; library = library->l_next) {
        void *address = dynamic_definition(library, search->name).address;
        size_t rank = address ? library_global_rank(library) : NOT_GLOBAL;
        if (rank < best) {
            best = rank;
            search->address = address;
        }
    }
}

void *libraries_global_symbol(const char *name)
{
    struct global_search search = {name, NULL};
    libraries_hold(find_global, &search);
    return search.address;
}

static void count_libraries(void *unused)
{
    (void)unused;
    size_t count = 0;
    for (const struct link_map *library = libraries_first(); library; library = library->l_next)
        count++;
    libraries_at_start = count;
}

/* Before the recorder's constructor, so that a fork closes the gate only once it has the lock of
 * the stacks, whose holder may need to pass. */
__attribute__((constructor(101))) static void watch_libraries(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
    libraries_hold(count_libraries, NULL);
}
