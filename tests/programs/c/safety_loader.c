/* A thread makes its first CUDA calls under a lock of its own, while another waits for that lock
 * from inside the dynamic loader. CUDA arrives by dlopen, as under Python.
 * usage: safety_loader PLACE ROUTE other|same
 * With "same" it is the thread inside the loader that makes the calls. */
#include "safety.h"

#include <dlfcn.h>
#include <link.h>
#include <semaphore.h>

static pthread_mutex_t runtime_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_inside;
static const char *place;
static void (*call)(void), (*inside)(void);

static void reach(const char *here)
{
    if (strcmp(here, place) == 0)
        inside();
}

void while_loading(void)
{
    reach("constructor");
}

void while_unloading(void)
{
    reach("destructor");
}

static int while_listing(struct dl_phdr_info *info UNUSED, size_t size UNUSED, void *data UNUSED)
{
    reach("callback");
    return 1;
}

static void *use_loader(void *unused)
{
    void *library = dlopen("libsafety_waiter.so", RTLD_NOW);
    MUST(library && dlclose(library) == 0);
    dl_iterate_phdr(while_listing, NULL);
    return unused;
}

static void wait_for_runtime(void)
{
    sem_post(&is_inside);
    pthread_mutex_lock(&runtime_lock);
    pthread_mutex_unlock(&runtime_lock);
}

static void *call_on_new_thread(void *unused)
{
    call();
    return unused;
}

static void (*find(void *library, const char *route, const char *part))(void)
{
    char name[64];
    snprintf(name, sizeof name, "%s_%s", route, part);
    void *function = dlsym(library, name);
    MUST(function);
    return (void (*)(void))function;
}

int main(int argc, char **argv)
{
    MUST(argc == 4 && sem_init(&is_inside, 0, 0) == 0);
    void *caller = dlopen("libsafety_caller.so", RTLD_NOW);
    MUST(caller);
    place = argv[1];
    find(caller, argv[2], "prepare")();
    call = find(caller, argv[2], "call");
    if (strcmp(argv[3], "same") == 0) {
        inside = call;
        use_loader(NULL);
    } else {
        inside = wait_for_runtime;
        pthread_mutex_lock(&runtime_lock);
        pthread_t other = start_thread(use_loader, 0);
        MUST(sem_wait(&is_inside) == 0);
        pthread_join(start_thread(call_on_new_thread, 0), NULL);
        pthread_mutex_unlock(&runtime_lock);
        pthread_join(other, NULL);
    }
    find(caller, "caller", "print_ledger")();
    return 0;
}
