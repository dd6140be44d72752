#include "recorder/stacks/waiters.h"

#include "base/hash.h"
#include "base/packages.h"
#include "base/wakeup.h"
#include "core/stacks/frame.h"
#include "recorder/shared/state.h"
#include "recorder/stacks/definitions.h"
#include "recorder/stacks/modules.h"
#include "recorder/stacks/thread_calls.h"

/* Frames outside the user's innermost one are checked this often. */
#define ANSWER_LIFE MILLISECONDS(100)
/* How far searches may run ahead of their share of the time. */
#define CREDIT MILLISECONDS(2000)
#define RETRY_PAUSE 200000

enum {
    MOST_THREADS = 256,
    TIME_SHARE = 10,
    UNAWAITED_TIME_SHARE = 100,
    TRIES = 2,
    UNSURE_TRIES = 50
};

/* Each search moves this later, by its time multiplied by the share. */
static _Atomic uint64_t paid_until;
/* The first stacks of workers that found no waiter. A new thread that starts the same way counts as
 * one of them; otherwise a server with a thread for each request would use up the time. */
static _Atomic uint32_t unawaited[64];
/* The module that a native worker began in, by its stack's id. */
static struct hash_table libraries;

/* A stack's frames by name, innermost first. */
typedef VEC(struct frame) named_frames;

static void forget_names(named_frames *frames)
{
    vec_each (frame, frames) {
        free(frame->file);
        free(frame->function);
    }
    vec_free(frames);
}

/* Working it out takes longer than copying the frame does. */
static enum origin origin_of(const struct frame *frame)
{
    static struct {
        uint64_t file;
        enum origin origin;
    } known[256];
    uint64_t file = hash_text(0, frame->file);
    size_t slot = file % COUNT_OF(known);
    if (known[slot].file != file) {
        known[slot].file = file;
        known[slot].origin = frame_find_origin(frame);
    }
    return known[slot].origin;
}

static named_frames name_frames(const struct python_stack *stack)
{
    named_frames frames = {0};
    AUTO_FREE struct buffer text = {0};
    for (size_t i = 0; i < stack->count; i++) {
        text.count = 0;
        python_describe(&stack->frames[i], &text);
        struct cursor texts = cursor_over(text.items, text.count);
        struct frame frame = {.file = cursor_text(&texts), .python = true};
        frame.function = cursor_text(&texts);
        frame.origin = origin_of(&frame);
        *vec_push(&frames) = frame;
    }
    return frames;
}

/* The index of the innermost one from `first` on, or the count. */
static size_t user_frame(const named_frames *frames, size_t first)
{
    while (first < frames->count && frames->items[first].origin < ORIGIN_ANONYMOUS)
        first++;
    return first;
}

static bool is_in_futures(const struct frame *frame)
{
    return path_is_standard(frame->file) && strstr(frame->file, "/concurrent/futures/");
}

/* The outermost frame past those that start every thread. */
static const struct module *find_library(const struct native_stack *native)
{
    static const char starters[] = "libc.so libc- libpthread libstdc++";
    for (size_t i = native->truncated ? 0 : native->count; i-- > 0;) {
        const struct module *module = module_at(native->addresses[i] - 1);
        if (module && !starts_with_any(path_leaf(module->path), starters))
            return module;
    }
    return NULL;
}

bool waiter_may_exist(uint32_t stack, const struct native_stack *native,
                      const struct python_stack *python)
{
    if (this_thread.is_autograd || !python_is_found() || syscall(SYS_gettid) == getpid())
        return false;
    if (!python_knows_this_thread()) {
        const struct module *library = find_library(native);
        if (library)
            hash_put(&libraries, hash_step(0, stack), (uintptr_t)library);
        return library;
    }
    CLEANUP(forget_names) named_frames frames = name_frames(python);
    return frames.count && !python->truncated && user_frame(&frames, 0) == frames.count;
}

/* What a Python thread was started for. */
struct task {
    const struct frame *frame; /* its outermost past the standard library's; or NULL */
    bool is_in_pool;
};

static struct task task_of(const named_frames *frames)
{
    struct task task = {0};
    for (size_t i = frames->count; !task.frame && i-- > 0;) {
        task.is_in_pool |= is_in_futures(&frames->items[i]);
        task.frame = path_is_standard(frames->items[i].file) ? NULL : &frames->items[i];
    }
    return task;
}

/* A task that is native code, such as Tensor.cuda, has no frame. */
static bool is_same_task(struct task a, struct task b)
{
    if (!a.frame || !b.frame)
        return !a.frame && !b.frame && a.is_in_pool && b.is_in_pool;
    return strcmp(a.frame->file, b.frame->file) == 0 &&
           strcmp(a.frame->function, b.frame->function) == 0;
}

struct search {
    struct waiter *waiter;
    struct task task; /* of a Python worker */
    bool is_native;
    const struct module *library; /* of a native one */
    bool must_be_only_worker, has_other_worker;
    stack_pointers blocked;
};

static bool is_started_by_threading(const named_frames *frames)
{
    const struct frame *root = frames->count ? &frames->items[frames->count - 1] : NULL;
    return root && path_is_standard(root->file) && ends_with(root->file, "/threading.py");
}

/* Frames do not tell which thread is joined, or whose future is awaited. So that counts only if
 * it could be no other thread than this worker, or one at the same task. */
static bool is_other_worker(const struct search *search, const named_frames *frames)
{
    if (!is_started_by_threading(frames))
        return false;
    struct task other = task_of(frames);
    if (is_same_task(other, search->task))
        return false;
    if (!search->task.is_in_pool)
        return true;
    bool is_idle = !other.frame && strcmp(frames->items[0].function, "_worker") == 0;
    return other.is_in_pool && !is_idle;
}

#define DOES_NOT_WAIT SIZE_MAX

/* These give the first of a thread's frames that stays put while it waits. */

/* A thread that runs the task's own function is another worker. */
static size_t wait_in_tasks_file(const struct frame *task, const named_frames *frames)
{
    size_t first = DOES_NOT_WAIT;
    for (size_t i = 0, user = user_frame(frames, 0); task && i < user && i < frames->count; i++) {
        if (strcmp(frames->items[i].file, task->file) != 0)
            continue;
        if (strcmp(frames->items[i].function, task->function) == 0)
            return DOES_NOT_WAIT;
        first = i + 1;
    }
    return first;
}

static size_t wait_in_standard_library(const struct search *search, const named_frames *frames)
{
    size_t count = 0;
    while (count < frames->count && path_is_standard(frames->items[count].file))
        count++;
    const struct frame *called = count ? &frames->items[count - 1] : NULL;
    bool waits = called && (search->task.is_in_pool ? is_in_futures(called)
                                                    : ends_with(called->file, "/threading.py") &&
                                                          strcmp(called->function, "join") == 0);
    return waits ? count : DOES_NOT_WAIT;
}

/* The kernel does not tell how deep a running thread's stack is, so the search waits for it to
 * block. NCCL's caller spins for good, but its proxy allocates only for a caller that waits. */
static size_t wait_in_library(const struct search *search, const struct python_copy *copy)
{
    const struct module *library = search->library;
    if (!copy->native_top || !library)
        return DOES_NOT_WAIT;
    enum call_evidence evidence =
        thread_calls(&search->blocked, copy->native_top, library->start, library->end);
    search->waiter->is_unsure |= evidence == CALL_PERHAPS;
    if (evidence != CALL_PERHAPS || !starts_with(path_leaf(library->path), "libnccl"))
        return evidence == CALL_UNDER_WAY ? 0 : DOES_NOT_WAIT;
    /* A thread that has left the library will have moved on by then. */
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = RETRY_PAUSE}, NULL);
    return 0;
}

static size_t wait_begins(struct search *search, const struct python_copy *copy,
                          const named_frames *frames)
{
    if (user_frame(frames, 0) == frames->count)
        return DOES_NOT_WAIT;
    if (search->is_native)
        return wait_in_library(search, copy);
    size_t first = wait_in_tasks_file(search->task.frame, frames);
    if (first != DOES_NOT_WAIT)
        return first;
    first = wait_in_standard_library(search, frames);
    search->must_be_only_worker |= first != DOES_NOT_WAIT;
    return first;
}

/* If the thread waits, cuts its copy to the frames that stay put, and gives its user's line. */
static bool examine(struct search *search, struct python_copy *copy, const void *thread,
                    struct python_place *user_line)
{
    struct python_stack *stack = &copy->stack;
    if (!python_copy_thread(copy, thread)) {
        search->has_other_worker = search->waiter->is_unsure = true;
        return false;
    }
    named_frames frames = name_frames(stack);
    size_t first = wait_begins(search, copy, &frames), user = user_frame(&frames, first);
    search->has_other_worker |= first == DOES_NOT_WAIT && is_other_worker(search, &frames);
    /* A generator that yields meanwhile lets go of its callers, and the copy ends with it. */
    search->waiter->is_unsure |= stack->count && user_frame(&frames, 0) == stack->count &&
                                 !is_started_by_threading(&frames) &&
                                 strcmp(frames.items[frames.count - 1].function, "<module>") != 0;
    forget_names(&frames);
    if (user >= stack->count)
        return false;
    for (size_t i = first; i < stack->count; i++) {
        if (!python_is_still_at(python_place_of(&stack->frames[i]))) {
            search->waiter->is_unsure = true;
            return false;
        }
    }
    *user_line = python_place_of(&stack->frames[user]);
    stack->count -= first;
    memmove(stack->frames, stack->frames + first, stack->count * sizeof *stack->frames);
    return true;
}

static void search_threads(struct search *search)
{
    static const struct native_stack no_native;
    static const void *threads[MOST_THREADS];
    static struct python_copy copies[2]; /* of the first that waits, and of the one in hand */
    size_t count = python_other_threads(threads, MOST_THREADS), waiting = 0;
    python_forget_code();
    /* The one that waits is usually the oldest, and as the first it need not be copied twice. */
    for (size_t i = count; count <= MOST_THREADS && waiting < COUNT_OF(copies) && i-- > 0;) {
        bool waits = examine(search, &copies[waiting], threads[i], &search->waiter->user_line);
        if (waits && !waiting && i + 1 < count) {
            python_copy_free(&copies[0]);
            python_forget_code();
            waits = examine(search, &copies[0], threads[i], &search->waiter->user_line);
        }
        if (waits)
            waiting++;
        else
            python_copy_free(&copies[waiting]);
    }
    bool is_known = waiting == 1 && !(search->must_be_only_worker && search->has_other_worker);
    search->waiter->stack = is_known ? define_stack(&no_native, &copies[0].stack, 0, 0) : 0;
    for (size_t i = 0; i < COUNT_OF(copies); i++)
        python_copy_free(&copies[i]);
}

/* A thread that keeps finding none pays more. */
static void pay(const struct waiter *waiter, uint64_t spent)
{
    uint64_t share = waiter->found_none && !waiter->stack ? UNAWAITED_TIME_SHARE : TIME_SHARE;
    paid_until = max_u64(paid_until, now_ns()) + spent * share;
}

void waiter_find(struct waiter *waiter, const struct python_stack *own)
{
    uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    named_frames frames = name_frames(own);
    struct search search = {waiter, task_of(&frames), .is_native = !frames.count};
    search.library = (void *)hash_get(&libraries, hash_step(0, waiter->own_stack));
    waiter->is_unsure = false;
    if (search.is_native)
        threads_list_blocked(&search.blocked);
    search_threads(&search);
    vec_free(&search.blocked);
    forget_names(&frames);

    waiter->found_at = now_ns();
    pay(waiter, clock_ns(CLOCK_THREAD_CPUTIME_ID) - start);
}

bool waiter_begin(struct waiter *waiter, uint32_t own_stack)
{
    if (!waiter->first_stack) {
        waiter->first_stack = own_stack;
        waiter->found_none = unawaited[own_stack % COUNT_OF(unawaited)] == own_stack;
    }
    waiter->own_stack = own_stack;
    return !this_thread.is_autograd;
}

static bool should_search(struct waiter *waiter, size_t tries)
{
    if (tries >= (waiter->is_unsure ? UNSURE_TRIES : TRIES) || (tries && waiter->stack))
        return false;
    if (waiter->stack && !python_is_still_at(waiter->user_line))
        waiter->stack = 0;
    uint64_t now = now_ns();
    /* A thread that found none leaves half of the credit to those that may. */
    bool can_pay = paid_until < now + (waiter->found_none ? CREDIT / 2 : CREDIT);
    return waiter->must_search ||
           (can_pay && (!waiter->stack || now - waiter->found_at >= ANSWER_LIFE));
}

bool waiter_is_due(struct waiter *waiter, size_t tries)
{
    bool is_due = should_search(waiter, tries);
    if (tries && is_due) {
        /* The other thread may have been between handing over the work and waiting for it. */
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = RETRY_PAUSE}, NULL);
        pay(waiter, RETRY_PAUSE);
    } else if (tries) {
        waiter->must_search = false;
        waiter->found_none = !waiter->stack;
        unawaited[waiter->first_stack % COUNT_OF(unawaited)] =
            waiter->found_none ? waiter->first_stack : 0;
    }
    return is_due;
}
