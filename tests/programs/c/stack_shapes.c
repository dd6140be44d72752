/* Allocates under many chains of calls, in rounds that repeat them. Frames vary in size, so that
 * different chains often end at one stack pointer. Prints each block's size and chain, outermost
 * first, and on stderr how many stacks were unwound in each round.
 *
 * usage: stack_shapes [THREADS]
 * With a number, each round runs on that many new threads at once, whose stacks all differ in
 * address and size. */
#include "cuda_api.h"

#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { ROUNDS = 3, CHAINS = 400, DEPTH = 5, DEEPEST = 300, MOST_THREADS = 64 };

static int (*real_getcontext)(ucontext_t *);
static _Atomic unsigned unwinds;
static _Atomic size_t last_size;
static _Thread_local unsigned seed;
static _Thread_local char chain_text[8 * DEEPEST + 1];

/* Each unwind begins here. The call must be passed on by a jump, or the context would be of a frame
 * that has returned. */
int getcontext(ucontext_t *context)
{
    unwinds++;
    return real_getcontext(context);
}

typedef void link_function(unsigned depth);
static link_function fixed, wide, varying;

static unsigned choose(unsigned count)
{
    return (unsigned)rand_r(&seed) % count;
}

static inline __attribute__((always_inline)) void go_on(const char *name, unsigned depth)
{
    static link_function *const links[] = {fixed, wide, varying, varying};
    size_t length = strlen(chain_text);
    snprintf(chain_text + length, sizeof chain_text - length, " %s", name);
    if (depth > 1) {
        links[choose(4)](depth - 1);
    } else {
        void *block;
        size_t size = ++last_size;
        if (cudaMalloc(&block, size))
            exit(1);
        printf("%zu%s\n", size, chain_text);
    }
    __asm__ volatile("" ::: "memory"); /* no tail call */
}

static void fixed(unsigned depth)
{
    go_on(__func__, depth);
}

static void wide(unsigned depth)
{
    char room[64];
    __asm__ volatile("" : : "r"(room) : "memory");
    go_on(__func__, depth);
}

static void varying(unsigned depth)
{
    void *room = alloca(16 * (size_t)(1 + choose(6)));
    __asm__ volatile("" : : "r"(room) : "memory");
    go_on(__func__, depth);
}

static void *run_chains(void *unused)
{
    static link_function *volatile const first = fixed;
    seed = 1;
    for (unsigned chain = 0; chain < CHAINS; chain++) {
        *chain_text = 0;
        first(chain % 100 ? DEPTH : DEEPEST);
    }
    return unused;
}

/* No stack is given back, so none has an earlier one's address. Each ends at a page that faults. */
static void run_threads(int count)
{
    enum { GUARD = 1 << 16 };
    static size_t size = 1 << 20;
    pthread_t threads[MOST_THREADS];
    for (int i = 0; i < count; i++) {
        size += GUARD;
        char *stack = mmap(NULL, size + GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        pthread_attr_t attributes;
        if (mprotect(stack, size, PROT_READ | PROT_WRITE) || pthread_attr_init(&attributes) ||
            pthread_attr_setstack(&attributes, stack, size) ||
            pthread_create(&threads[i], &attributes, run_chains, NULL))
            exit(1);
    }
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

int main(int count, char **arguments)
{
    static volatile int rounds = ROUNDS; /* unrolled, each would call from a place of its own */
    real_getcontext = (int (*)(ucontext_t *))dlsym(RTLD_NEXT, "getcontext");
    for (int round = 0; round < rounds; round++) {
        unwinds = 0;
        if (count > 1)
            run_threads((int)strtol(arguments[1], NULL, 10));
        else
            run_chains(NULL);
        fprintf(stderr, "%u\n", unwinds);
    }
    return 0;
}
