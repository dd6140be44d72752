/* Every way to end but returning from main, each with 3000 bytes held. */
#include "safety.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>

static void work(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    allocate(1000);
    release(allocate(5000));
    allocate(2000);
    print_ledger();
}

#define ENDING(name, statement) \
    static void name(void)      \
    {                           \
        work();                 \
        statement;              \
    }

static int *volatile nowhere;

ENDING(by_sigterm, kill(getpid(), SIGTERM))
ENDING(by_abort, abort())
ENDING(by_segfault, *nowhere = 1)
ENDING(by_exit, exit(3))
ENDING(by_posix_exit, _exit(4))
ENDING(by_c_exit, _Exit(5))
ENDING(by_quick_exit, quick_exit(6))
ENDING(by_exec, execlp("sh", "sh", "-c", "echo replaced; exit 7", NULL))
ENDING(by_pthread_exit, pthread_exit(NULL))

static void *work_after_main(void *main_thread)
{
    MUST(pthread_join((pthread_t)main_thread, NULL) == 0);
    work();
    return NULL;
}

static void by_last_thread(void)
{
    start_thread(work_after_main, pthread_self());
    pthread_exit(NULL);
}

/* A signal that the job blocks must wait for it, not go to a thread of the recorder's. */
static void by_awaited_signal(void)
{
    sigset_t term;
    int received = 0;
    work();
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);
    kill(getpid(), SIGTERM);
    sigwait(&term, &received);
    exit(received);
}

static void *churn(void *unused)
{
    for (unsigned path = 0;; path++)
        release(allocate_by_path(512, path, 12));
    return unused;
}

static void exit_in_handler(int signal)
{
    (void)signal;
    exit(8); // NOLINT(bugprone-signal-handler): jobs do
}

static void by_exit_in_handler(void)
{
    work();
    signal(SIGALRM, exit_in_handler);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 3000}, NULL);
    churn(NULL);
}

static void by_exit_among_threads(void)
{
    work();
    for (int i = 0; i < 4; i++)
        start_thread(churn, 0);
    for (int i = 0; i < 2000; i++)
        release(allocate(512));
    exit(9);
}

SCENARIOS({"sigterm", by_sigterm}, {"abort", by_abort}, {"segfault", by_segfault},
          {"exit", by_exit}, {"_exit", by_posix_exit}, {"_Exit", by_c_exit},
          {"quick_exit", by_quick_exit}, {"exec", by_exec}, {"pthread_exit", by_pthread_exit},
          {"last-thread", by_last_thread}, {"awaited-signal", by_awaited_signal},
          {"exit-in-handler", by_exit_in_handler}, {"exit-among-threads", by_exit_among_threads})
