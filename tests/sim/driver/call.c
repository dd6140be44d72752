/* The way into and out of every driver call: the lock, the checks, and failures on demand. */
#include <pthread.h>
#include <stdlib.h>

#include "driver.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static enum { FRESH, INITIALIZED, FORKED } state;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

/* As on a GPU, CUDA is lost to a child forked after cuInit. */
static void start_child(void)
{
    if (state == INITIALIZED)
        state = FORKED;
    drop_lock();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(take_lock, drop_lock, start_child);
}

CUresult call_enter(const char *function, unsigned needs)
{
    /* In glibc 2.17 a thread's first use of its storage takes the loader's lock. A library's
     * constructor may hold that one while it waits for ours. */
    static _Thread_local volatile bool has_storage;
    (void)has_storage;
    take_lock();
    if ((needs & NEEDS_INIT) && state != INITIALIZED)
        return CUDA_ERROR_NOT_INITIALIZED;
    if ((needs & NEEDS_CONTEXT) == NEEDS_CONTEXT && !context_current())
        return context_check();
    CUresult status = needs & NEEDS_NO_CAPTURE ? capture_check_unsafe_call() : CUDA_SUCCESS;
    return status ? status : settings_injected_failure(function);
}

CUresult call_enter_device(const char *function, CUdevice device)
{
    CUresult status = call_enter(function, NEEDS_INIT);
    return !status && !device_of(device) ? CUDA_ERROR_INVALID_DEVICE : status;
}

CUresult call_leave(CUresult status)
{
    drop_lock();
    return status;
}

void *new_object(size_t bytes)
{
    void *object = calloc(1, bytes);
    if (!object)
        die("calloc", "the host is out of memory");
    return object;
}

static CUresult initialize(void)
{
    settings_choose_visible_gpus();
    if (settings()->visible_count == 0)
        return CUDA_ERROR_NO_DEVICE;
    state = INITIALIZED;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
    CUresult status = call_enter(__func__, NEEDS_NOTHING);
    if (status || flags)
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    if (state == FORKED)
        return call_leave(CUDA_ERROR_NOT_INITIALIZED);
    return call_leave(state == FRESH ? initialize() : CUDA_SUCCESS);
}
