/* For holders_safety.py: ways to traverse an object that go wrong, but only in another process than
 * the one that loaded this, and a sandbox that forbids new processes. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static long owner;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((constructor)) static void begin(void)
{
    owner = syscall(SYS_getpid);
    pthread_mutex_lock(&lock);
}

static int is_child(void)
{
    return syscall(SYS_getpid) != owner;
}

int traverse_fault(void)
{
    return is_child() ? *(volatile int *)(size_t)owner : 0;
}

int traverse_abort(void)
{
    if (is_child())
        abort();
    return 0;
}

int traverse_wait(void)
{
    return is_child() ? pthread_mutex_lock(&lock) : 0;
}

int traverse_spin(void)
{
    while (is_child())
        continue;
    return 0;
}

int traverse_stop(void)
{
    return is_child() ? (int)syscall(SYS_kill, syscall(SYS_getpid), SIGSTOP) : 0;
}

int forbid_processes(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_THREAD, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}
