#include "recorder/stacks/native.h"

#include "base/wakeup.h"
#include "recorder/capture/driver.h"
#include "recorder/capture/kept_file.h"
#include "recorder/loader/arch.h"
#include "recorder/loader/libraries.h"
#include "recorder/loader/loader.h"
#include "recorder/loader/loader_locks.h"
#include "recorder/loader/sanitizer.h"
#include "recorder/shared/printer.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <ucontext.h>

#define UNW_LOCAL_ONLY
#include <libunwind.h>

#define UNWINDER "libunwind.so.8"
#define LOAD_WAIT MILLISECONDS(1000)
#define TEXT_OF(name) #name
#define EXPORTED_NAME(name) TEXT_OF(name)

/* libunwind is never linked: its _Unwind_* would take over the job's C++ exceptions. */
struct unwinder {
    __typeof__(unw_init_local) *init;
    __typeof__(unw_step) *step;
    __typeof__(unw_get_reg) *get_register;
    __typeof__(unw_get_save_loc) *get_location;
    __typeof__(unw_flush_cache) *flush;
    unw_addr_space_t *address_space;
};

static struct unwinder *_Atomic unwinder;

/* A package keeps its copy in a folder of its own, which the loader never searches for the job. */
static void *open_unwinder(void)
{
    static const char *const places[] = {"cutrace/", ""};
    const char *self = library_path_of((void *)unwinder_load);
    void *library = NULL;
    for (size_t i = 0; !library && i < COUNT_OF(places); i++) {
        size_t size = strlen(self) + strlen(places[i]) + sizeof UNWINDER;
        char *path = malloc(size);
        if (!path)
            break;
        snprintf(path, size, "%.*s%s" UNWINDER, (int)(path_leaf(self) - self), self, places[i]);
        library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        free(path);
    }
    return library ? library : dlopen(UNWINDER, RTLD_NOW | RTLD_LOCAL);
}

/* Before glibc 2.35, the first use in a process of a library's thread-local variables takes the
 * loader's lock. That must not be left to an unwind. */
static void use_thread_storage(void *library)
{
    struct {
        size_t module, offset;
    } variable = {0, 0};
    void *(*locate)(void *) = loader_symbol(library, "__tls_get_addr");
    if (locate && dlinfo(library, RTLD_DI_TLS_MODID, &variable.module) == 0 && variable.module)
        locate(&variable);
}

/* libunwind finds each frame's tables with dl_iterate_phdr, which may never return. Releases before
 * 1.8 have no setting for that. */
static void rebind_imports(void *library)
{
    static _Atomic bool done;
    struct link_map *map = NULL;
    if (dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 && !atomic_exchange(&done, true)) {
        sanitizer_bypass_in_unwinder(map);
        library_use_our_walk(map);
    }
}

/* Takes the loader's lock. */
static bool native_load(void)
{
    void *library = unwinder ? NULL : open_unwinder();
    struct unwinder *loaded = library ? malloc(sizeof *loaded) : NULL;
    if (!loaded) {
        dlerror();
        return unwinder;
    }
    use_thread_storage(library);
    rebind_imports(library);
    *loaded = (struct unwinder){
        loader_symbol(library, EXPORTED_NAME(unw_init_local)),
        loader_symbol(library, EXPORTED_NAME(unw_step)),
        loader_symbol(library, EXPORTED_NAME(unw_get_reg)),
        loader_symbol(library, EXPORTED_NAME(unw_get_save_loc)),
        loader_symbol(library, EXPORTED_NAME(unw_flush_cache)),
        loader_symbol(library, EXPORTED_NAME(unw_local_addr_space)),
    };
    struct unwinder *none = NULL;
    bool complete = loaded->init && loaded->step && loaded->get_register && loaded->get_location &&
                    loaded->flush && loaded->address_space;
    if (!complete || !atomic_compare_exchange_strong(&unwinder, &none, loaded))
        free(loaded);
    return unwinder;
}

static struct {
    _Atomic bool tried_early, absent;
    _Atomic pid_t started_in, finished_in; /* a forked child does not have the thread */
    struct wakeup finished;
} loading;

void unwinder_load_early(void)
{
    bool has_driver = false;
    if (!loading.tried_early && recorder.state == RECORDER_IDLE)
        libraries_try_hold(driver_check_loaded, &has_driver);
    if (has_driver && !atomic_exchange(&loading.tried_early, true))
        native_load();
}

static void load(void *context UNUSED)
{
    libraries_await_list();
    loading.absent = !native_load();
    /* If a hook gave up waiting, its stack is remembered without native frames. */
    loader_unloads++;
    loading.finished_in = getpid();
    wake(&loading.finished);
}

void unwinder_load(void)
{
    if (unwinder)
        return;
    pid_t process = getpid();
    uint64_t deadline = now_ns() + LOAD_WAIT;
    if (loader_lock_is_held_here() && libraries_list_is_free())
        load(NULL);
    else if (atomic_exchange(&loading.started_in, process) == process || recorder_spawn(load))
        wait_until(&loading.finished, loading.finished_in == process, deadline);
}

void unwinder_note_absence(void)
{
    if (unwinder || !settings_allow(PART_NATIVE))
        return;
    record_trouble(TROUBLE_NO_UNWINDER);
    if (loading.absent)
        say("libunwind.so.8 is neither installed nor beside libcutrace.so; no native stacks");
    else
        say("the dynamic loader is busy; no native stacks until libunwind can be loaded");
}

/* libunwind probes addresses through a pipe that it opens at its first use. If the job closes
 * those descriptors and reuses their numbers, the probe would read and write the job's files. */
static struct kept_file probe_pipe[2];

enum { NEARBY = 64 };

/* A bit for each of the descriptors from `first` on that could be an end of that pipe. */
static uint64_t nonblocking_pipes(int first)
{
    uint64_t found = 0;
    for (int i = 0; i < NEARBY; i++)
        if (S_ISFIFO(kept_file_watch(first + i).mode) && fcntl(first + i, F_GETFL) & O_NONBLOCK)
            found |= (uint64_t)1 << i;
    return found;
}

/* Has libunwind open its pipe, and finds it near the next free descriptor: other threads open and
 * close files meanwhile. If the job used libunwind first, there is none to watch. */
static void watch_probe_pipe(unw_cursor_t *cursor, unw_context_t *context)
{
    int next_free = open("/", O_PATH | O_CLOEXEC);
    if (next_free >= 0)
        close(next_free);
    int first = next_free > NEARBY / 2 ? next_free - NEARBY / 2 : 0;
    uint64_t before = nonblocking_pipes(first);
    if (unwinder->init(cursor, context) == 0)
        unwinder->step(cursor); /* from libunwind 1.8, it is this that opens it */
    uint64_t opened = nonblocking_pipes(first) & ~before;
    for (size_t i = 0; i < 2; i++, opened &= opened - 1)
        probe_pipe[i] = kept_file_watch(opened ? first + __builtin_ctzll(opened) : -1);
    if (probe_pipe[0].inode != probe_pipe[1].inode)
        probe_pipe[0].fd = probe_pipe[1].fd = -1;
}

static bool start_cursor(unw_cursor_t *cursor, unw_context_t *context)
{
    static bool pipe_known;
    if (!pipe_known)
        watch_probe_pipe(cursor, context);
    pipe_known = true;
    for (size_t i = 0; i < 2; i++)
        if (probe_pipe[i].fd >= 0 && !kept_file_is_intact(&probe_pipe[i]))
            return false;
    return unwinder->init(cursor, context) == 0;
}

UNSANITIZED static bool prove(struct native_stack *stack, const void *anchor, uintptr_t address,
                              uintptr_t value, bool is_frame_pointer)
{
    if (address < (uintptr_t)anchor || address - (uintptr_t)anchor > GIB ||
        stack->proof_count == COUNT_OF(stack->proof) ||
        arch_code_address(*(const uintptr_t *)address) != value)
        return false;
    stack->is_frame_pointer[stack->proof_count] = is_frame_pointer;
    stack->proof[stack->proof_count++] =
        (struct stack_word){(uint32_t)(address - (uintptr_t)anchor), (uint32_t)value};
    return true;
}

struct frame_state {
    unw_word_t address, stack_pointer, frame_pointer;
    unw_word_t address_home; /* where the return address lies; 0 if that is not known */
    unw_save_loc_t frame_pointer_home;
};

static struct frame_state read_frame(unw_cursor_t *cursor)
{
    struct frame_state frame = {0};
    unwinder->get_register(cursor, UNW_REG_IP, &frame.address);
    unwinder->get_register(cursor, UNW_REG_SP, &frame.stack_pointer);
    unwinder->get_register(cursor, FRAME_POINTER, &frame.frame_pointer);
    unwinder->get_location(cursor, FRAME_POINTER, &frame.frame_pointer_home);
    unw_save_loc_t saved = {0};
    if (RETURN_REGISTER < 0)
        frame.address_home = frame.stack_pointer - sizeof(uintptr_t);
    else if (unwinder->get_location(cursor, RETURN_REGISTER, &saved) == 0 &&
             saved.type == UNW_SLT_MEMORY && saved.u.addr < frame.stack_pointer)
        frame.address_home = saved.u.addr;
    return frame;
}

/* Extends the proof from `inner` to the frame that called it. */
static bool prove_call(struct native_stack *stack, const void *anchor,
                       const struct frame_state *inner, const struct frame_state *outer)
{
    bool size_may_vary = inner->stack_pointer > (uintptr_t)anchor &&
                         inner->frame_pointer >= inner->stack_pointer &&
                         inner->frame_pointer < outer->stack_pointer;
    if (size_may_vary &&
        (inner->frame_pointer_home.type != UNW_SLT_MEMORY ||
         !prove(stack, anchor, inner->frame_pointer_home.u.addr, inner->frame_pointer, true)))
        return false;
    return prove(stack, anchor, outer->address_home, outer->address, false);
}

bool native_unwind(struct native_stack *stack, const void *anchor, size_t frame_limit)
{
    /* Static because threads may have small stacks. */
    static union {
        ucontext_t taken; /* libunwind's own getcontext is no function on aarch64 */
        unw_context_t used;
    } context;
    static unw_cursor_t cursor;
    static uint64_t unloads_seen;
    stack->count = stack->proof_count = 0;
    stack->truncated = false;
    if (!unwinder || getcontext(&context.taken) < 0 || !start_cursor(&cursor, &context.used))
        return false;
    if (unloads_seen != loader_unloads) {
        unloads_seen = loader_unloads;
        unwinder->flush(*unwinder->address_space, 0, 0);
    }
    bool proven = true;
    struct frame_state inner = read_frame(&cursor);
    while (!stack->truncated && unwinder->step(&cursor) > 0) {
        struct frame_state outer = read_frame(&cursor);
        if (!outer.address)
            break;
        if (proven && outer.stack_pointer > (uintptr_t)anchor)
            proven = prove_call(stack, anchor, &inner, &outer);
        stack->truncated = stack->count == frame_limit;
        if (!stack->truncated && !loader_is_ours((const void *)outer.address))
            stack->addresses[stack->count++] = outer.address;
        inner = outer;
    }
    if (!proven)
        stack->proof_count = 0;
    return true;
}
