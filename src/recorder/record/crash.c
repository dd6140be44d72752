#include "recorder/record/crash.h"

#include "recorder/loader/link_map.h"
#include "recorder/record/reporter.h"
#include "recorder/shared/printer.h"
#include "recorder/shared/state.h"
#include "recorder/writer/verdict.h"
#include "recorder/writer/writer.h"

#include <errno.h>
#include <signal.h>

static const int signals[] = {SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};

static struct {
    pthread_mutex_t lock;
    _Atomic uint64_t until;   /* a position of the queue; 0 while nothing is watched */
    _Atomic bool keeps_abort; /* which is then watched all the same */
    struct sigaction job_actions[SIGSEGV + 1];
    /* Stays set where the job has put a handler over ours, since that may call ours for good. */
    _Atomic bool taken[SIGSEGV + 1];
} watch = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void on_signal(int number, siginfo_t *info, void *context);

static void save_before_death(bool repeats_verdict)
{
    if (!recorder_has_queue())
        return;
    uint64_t verdicts = verdict_count();
    say_hold(false);
    if (recorder_is_active())
        reporter_print_last(now_ns() + MILLISECONDS(1000));
    writer_flush_at_end();
    if (repeats_verdict)
        verdict_repeat(verdicts);
}

static bool is_ours(int number)
{
    struct sigaction current;
    return sigaction(number, NULL, &current) == 0 && current.sa_sigaction == on_signal;
}

/* A fault comes again by itself, when its instruction does. */
static void send_again(int number, siginfo_t *info)
{
    pid_t process = (pid_t)syscall(SYS_getpid), thread = (pid_t)syscall(SYS_gettid);
    if (info && info->si_code > 0 && number != SIGTRAP && number != SIGABRT)
        return;
    if (!info || syscall(SYS_rt_tgsigqueueinfo, process, thread, number, info) != 0)
        syscall(SYS_tgkill, process, thread, number);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    int job_errno = errno;
    const struct sigaction *own = &watch.job_actions[number];
    /* The job may have set a handler since, which calls ours as the one that it replaced. */
    bool is_chained = !is_ours(number);
    if (is_chained && own->sa_handler != SIG_DFL) {
        if (own->sa_flags & SA_SIGINFO)
            own->sa_sigaction(number, info, context);
        else
            own->sa_handler(number);
    } else {
        save_before_death(own->sa_handler == SIG_DFL); /* a handler may have more to print */
        sigaction(number, own, NULL);
        watch.taken[number] = false;
        send_again(number, is_chained ? NULL : info);
    }
    errno = job_errno;
}

/* A job may handle faults as a matter of course, as Java and Go do. abort() ends it regardless. */
static bool ends_process(int number, const struct sigaction *action)
{
    return action->sa_handler == SIG_DFL || (number == SIGABRT && action->sa_handler != SIG_IGN);
}

/* Unless another thread has changed the action since `expected` was read. */
static bool replace(int number, const struct sigaction *expected, const struct sigaction *action)
{
    struct sigaction found;
    if (sigaction(number, action, &found) != 0)
        return false;
    if (found.sa_handler != expected->sa_handler)
        sigaction(number, &found, NULL);
    return found.sa_handler == expected->sa_handler;
}

static void take(int number)
{
    struct sigaction current;
    struct sigaction ours = {.sa_sigaction = on_signal,
                             .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    if (watch.taken[number] || sigaction(number, NULL, &current) != 0 ||
        current.sa_sigaction == on_signal || !ends_process(number, &current))
        return;
    watch.job_actions[number] = current;
    watch.taken[number] = replace(number, &current, &ours);
}

static void restore(bool keeps_abort)
{
    const struct sigaction ours = {.sa_sigaction = on_signal};
    keeps_abort &= watch.taken[SIGABRT] && watch.job_actions[SIGABRT].sa_handler == SIG_DFL;
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (!(keeps_abort && signals[i] == SIGABRT) && is_ours(signals[i]) &&
            replace(signals[i], &ours, &watch.job_actions[signals[i]]))
            watch.taken[signals[i]] = false;
    watch.until = 0;
    watch.keeps_abort = keeps_abort;
}

void crash_watch(uint64_t position)
{
    if (!position)
        return;
    pthread_mutex_lock(&watch.lock);
    watch.until = max_u64(watch.until, position);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        take(signals[i]);
    pthread_mutex_unlock(&watch.lock);
}

void crash_stop_watching(uint64_t position, bool keeps_abort)
{
    if (!watch.until && (keeps_abort || !watch.keeps_abort))
        return;
    pthread_mutex_lock(&watch.lock);
    if (position >= watch.until)
        restore(keeps_abort);
    pthread_mutex_unlock(&watch.lock);
}

void crash_after_fork(void)
{
    if (watch.until || watch.keeps_abort)
        restore(false);
}

void crash_see_kill(pid_t target, int number)
{
    static const uint32_t fatal =
        1 << SIGHUP | 1 << SIGINT | 1 << SIGQUIT | 1 << SIGABRT | 1 << SIGKILL | 1 << SIGTERM;
    if (!is_relocated() || (unsigned)number > SIGTERM || !(fatal >> number & 1))
        return;
    int job_errno = errno;
    struct sigaction action;
    bool is_own = !target || target == getpid() || target == -getpgrp();
    /* The others mostly pass on a request to stop, as Python does with Ctrl-C. */
    bool is_failure = number == SIGABRT || number == SIGKILL;
    if (is_own && sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
        save_before_death(is_failure);
    errno = job_errno;
}
