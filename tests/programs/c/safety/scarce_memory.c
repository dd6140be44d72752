/* A preload that refuses the recorder its heap, from its allocation number SCARCE_FROM on.
 * With SCARCE_UNDER_LOCK, from the first that one of its own threads makes while it holds a mutex.
 * While the file "stall" exists, the recorder's own threads wait for their memory.
 * With SCARCE_THREADS, it can start only that many. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);

static uintptr_t recorder_start, recorder_end;
static _Atomic long allocations_left;
static __thread __attribute__((tls_model("initial-exec"))) pthread_mutex_t *last_lock;

static int find_recorder(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; strstr(info->dlpi_name, "libcutrace") && i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            recorder_start = info->dlpi_addr + segment->p_vaddr;
            recorder_end = recorder_start + segment->p_memsz;
        }
    }
    return 0;
}

__attribute__((constructor)) static void start(void)
{
    const char *setting = getenv("SCARCE_FROM");
    allocations_left = setting ? atol(setting) : LONG_MAX;
    dl_iterate_phdr(find_recorder, NULL);
}

static bool is_jobs_thread(void)
{
    return syscall(SYS_gettid) == getpid();
}

static bool is_recorder(const void *caller)
{
    return (uintptr_t)caller >= recorder_start && (uintptr_t)caller < recorder_end;
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    if (is_recorder(__builtin_return_address(0)) && !is_jobs_thread())
        last_lock = mutex;
    return pthread_mutex_timedlock(mutex, &(struct timespec){.tv_sec = time(NULL) + 3600});
}

static bool refuses(const void *caller)
{
    if (!is_recorder(caller))
        return false;
    while (!is_jobs_thread() && access("stall", F_OK) == 0)
        usleep(1000);
    if (getenv("SCARCE_UNDER_LOCK") && last_lock &&
        last_lock->__data.__owner == syscall(SYS_gettid))
        allocations_left = 0;
    return --allocations_left <= 0;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument)
{
    static _Atomic long started;
    const char *most = getenv("SCARCE_THREADS");
    if (most && is_recorder(__builtin_return_address(0)) && started++ >= atol(most))
        return EAGAIN;
    __typeof__(pthread_create) *next = dlsym(RTLD_NEXT, "pthread_create");
    return next(thread, attributes, run, argument);
}

void *malloc(size_t size)
{
    return refuses(__builtin_return_address(0)) ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return refuses(__builtin_return_address(0)) ? NULL : __libc_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
    return refuses(__builtin_return_address(0)) ? NULL : __libc_realloc(block, size);
}
