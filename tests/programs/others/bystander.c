/* A program with no CUDA that calls each C library function which the recorder takes over. It runs
 * its argument as a command, and ends by _exit(7). */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t signals;

static void count_signal(int number)
{
    (void)number;
    signals++;
}

static int see_program(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    return info->dlpi_phnum ? 5 : 0;
}

static void *look_up(void *unused)
{
    const char *names[] = {"puts", "cudaMalloc", "cuLaunchKernel", "absent"};
    void *program = dlopen(NULL, RTLD_NOW), *scopes[] = {RTLD_DEFAULT, RTLD_NEXT, program};
    for (size_t name = 0; name < sizeof names / sizeof *names; name++)
        for (size_t scope = 0; program && scope < sizeof scopes / sizeof *scopes; scope++) {
            int found = dlsym(scopes[scope], names[name]) != NULL;
            printf("%s %zu: found %d, error %d\n", names[name], scope, found, dlerror() != NULL);
        }
    printf("dlclose %d\n", program ? dlclose(program) : 0);
    printf("dl_iterate_phdr %d\n", dl_iterate_phdr(see_program, NULL));
    return unused;
}

static int status_of_child(void (*leave)(int))
{
    int status = 0;
    pid_t child = fork();
    if (!child)
        leave(3);
    waitpid(child, &status, 0);
    return status;
}

int main(int argc, char **argv)
{
    printf("errno %d\n", errno);
    signal(SIGURG, count_signal);
    printf("raise %d\n", raise(SIGURG));
    printf("kill %d\n", kill(getpid(), SIGURG));
    printf("killpg %d\n", killpg(getpgrp(), 0));
    int result = kill(getpid(), -1), error = errno;
    printf("signals %d, bad kill %d %d\n", signals, result, error);
    result = (int)syscall(SYS_close, -1), error = errno;
    printf("syscall %d, bad one %d %d\n", syscall(SYS_getpid) == getpid(), result, error);
    pthread_t thread;
    if (pthread_create(&thread, NULL, look_up, NULL) != 0 || pthread_join(thread, NULL) != 0)
        return 1;
    fflush(stdout);
    printf("children %d %d %d\n", status_of_child(_exit), status_of_child(_Exit),
           status_of_child(exit));
    fflush(stdout);
    if (argc > 1 && system(argv[1]) != 0)
        return 1;
    _exit(7);
}
