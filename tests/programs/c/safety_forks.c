/* Children of every kind, and a job that changes what it shares with the recorder. */
#include "safety_tensors.h"

#include <dlfcn.h>
#include <link.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static _Atomic bool finished;

static void reap(pid_t child)
{
    int status = -1;
    MUST(child > 0 && waitpid(child, &status, 0) == child);
    MUST(status == 0);
}

static void *unwind_new_stacks(void *first)
{
    for (unsigned i = 0; !finished; i++)
        release(allocate_by_path(512, (uintptr_t)first + i % 1024, 14));
    return NULL;
}

static void *load_libraries(void *unused)
{
    while (!finished) {
        void *library = dlopen("libsafety_first.so", RTLD_NOW);
        MUST(library && dlclose(library) == 0);
    }
    return unused;
}

static int stop_at_first(struct dl_phdr_info *info, size_t size, void *unused)
{
    return info && size && !unused;
}

/* Where the job itself loads libraries, its children cannot count on the loader. */
static void fork_among_threads(bool loading)
{
    void *kept = allocate(1000);
    pthread_t threads[] = {start_thread(unwind_new_stacks, 0),
                           start_thread(unwind_new_stacks, 1024),
                           start_thread(loading ? load_libraries : unwind_new_stacks, 2048)};
    for (int i = 0; i < 40; i++) {
        pid_t child = fork();
        if (!child && !loading) {
            MUST(dl_iterate_phdr(stop_at_first, NULL) && dlopen("libm.so.6", RTLD_NOW));
            MUST(cudaFree(kept) != 0);
        }
        if (!child)
            _exit(0);
        reap(child);
    }
    finished = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
}

static void fork_while_unwinding(void)
{
    fork_among_threads(false);
}

static void fork_while_loading(void)
{
    fork_among_threads(true);
}

static _Atomic uint64_t tensors_made;

static void *churn_tensors(void *segment)
{
    for (; !finished; tensors_made++) {
        report_lone_tensor(segment, 1);
        report_lone_tensor(segment, -1);
    }
    return NULL;
}

/* Each child makes a tensor, whatever the parent's thread was in the middle of. */
static void fork_among_tensors(void)
{
    load_reporter();
    void *segment = allocate(LONE_BYTES);
    pthread_t thread = start_thread(churn_tensors, (uintptr_t)segment);
    for (int i = 0; i < 40 || !tensors_made; i++) {
        pid_t child = fork();
        if (!child) {
            report_lone_tensor(segment, 1);
            _exit(0);
        }
        reap(child);
    }
    finished = true;
    pthread_join(thread, NULL);
    printf("%" PRIu64 " made\n", tensors_made);
}

static void fork_against_a_lock(void)
{
    allocate(1000);
    pthread_t thread = ((pthread_t(*)(void))dlsym(RTLD_DEFAULT, "pool_grow_during_next_fork"))();
    pid_t child = fork();
    if (!child)
        _exit(0);
    reap(child);
    pthread_join(thread, NULL);
}

static void data_workers(void)
{
    void *kept = allocate(1000);
    for (int i = 0; i < 4; i++) {
        pid_t child = fork();
        if (!child) {
            try_cuda(kept);
            (i % 2 ? exit : _exit)(0);
        }
        reap(child);
        allocate(100);
    }
}

/* No fork handler runs, so the child's CUDA and recorder both think that they are the parent's. */
static void bare_fork(void)
{
    void *kept = allocate(1000);
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (!child) {
        printf("%d\n", cudaFree(kept));
        fflush(stdout);
        _exit(0);
    }
    reap(child);
    allocate(100);
}

static void early_children(void)
{
    for (size_t i = 1; i <= 2; i++) {
        pid_t child = fork();
        if (!child) {
            allocate(i * 100);
            _exit(0);
        }
        reap(child);
    }
    allocate(300);
}

static void spawned_children(void)
{
    allocate(1000);
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (!child)
        _exit(0);
    reap(child);
    char *const arguments[] = {"sh", "-c", "ls /proc/self/fd", NULL};
    child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (!child) {
        execv("/bin/sh", arguments);
        _exit(1);
    }
    reap(child);
    MUST(posix_spawnp(&child, "sh", NULL, NULL, arguments, environ) == 0);
    reap(child);
    MUST(system("echo from a shell") == 0);
    allocate(100);
    print_ledger();
    kill(getpid(), SIGKILL);
}

SCENARIOS({"unwinding", fork_while_unwinding}, {"loading", fork_while_loading},
          {"tensors", fork_among_tensors}, {"fork-handler", fork_against_a_lock},
          {"data-workers", data_workers}, {"bare-fork", bare_fork},
          {"early-children", early_children}, {"spawned", spawned_children})
