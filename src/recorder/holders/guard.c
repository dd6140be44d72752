#include "recorder/holders/guard.h"

#include "base/wakeup.h"
#include "recorder/loader/arch.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

#define TICK MILLISECONDS(20)

enum { IDLE_TICKS_OF_A_STALL = 4, FIRST_CAPACITY = 1 << 12 };

static struct {
    sigjmp_buf *volatile way_out;
    volatile uint64_t attempts;
    volatile bool is_late;
    bool saw_a_crash;
    uint64_t late_at, end_by;
} guard;

_Noreturn void guard_exit(enum child_status status)
{
    for (;;)
        arch_system_call(SYS_exit_group, (const long[6]){status});
}

static void on_crash(int number UNUSED)
{
    if (!guard.way_out)
        guard_exit(CHILD_CRASHED);
    siglongjmp(*guard.way_out, 1);
}

/* A child that is only kept off the processor gets one tick when it is back, and then goes on. */
static void on_tick(int number UNUSED)
{
    static uint64_t last_attempts, last_worked, idle_ticks;
    uint64_t now = now_ns(), worked = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    bool is_idle = guard.attempts == last_attempts && worked - last_worked < TICK / 20;
    idle_ticks = is_idle ? idle_ticks + 1 : 0;
    last_attempts = guard.attempts;
    last_worked = worked;
    guard.is_late = now >= guard.late_at;
    if (idle_ticks == IDLE_TICKS_OF_A_STALL || now >= guard.end_by)
        guard_exit(CHILD_STALLED);
}

static void handle(int number, void (*handler)(int), int flags, sigset_t *unblocked)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags | SA_ONSTACK};
    sigaction(number, &action, NULL);
    sigaddset(unblocked, number);
}

void guard_start(uint64_t late_at, uint64_t end_by)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};
    guard.late_at = late_at;
    guard.end_by = end_by;
    sigaltstack(&(stack_t){.ss_sp = scratch_memory(256 * KIB), .ss_size = 256 * KIB}, NULL);
    sigset_t unblocked;
    sigemptyset(&unblocked);
    for (size_t i = 0; i < COUNT_OF(crashes); i++)
        handle(crashes[i], on_crash, SA_NODEFER, &unblocked);
    handle(SIGALRM, on_tick, SA_RESTART, &unblocked);
    struct timeval tick = {.tv_usec = TICK / 1000};
    setitimer(ITIMER_REAL, &(struct itimerval){tick, tick}, NULL);
    sigprocmask(SIG_UNBLOCK, &unblocked, NULL);
}

bool guard_is_late(void)
{
    return guard.is_late;
}

void guard_attempt(void (*work)(uint32_t), uint32_t argument)
{
    sigjmp_buf way_out, *outer = guard.way_out;
    guard.attempts++;
    if (sigsetjmp(way_out, false)) {
        guard.saw_a_crash = true;
    } else {
        guard.way_out = &way_out;
        work(argument);
    }
    guard.way_out = outer;
}

bool guard_saw_a_crash(void)
{
    return guard.saw_a_crash;
}

bool guard_probe(void *to, const void *from, size_t size)
{
    sigjmp_buf way_out, *outer = guard.way_out;
    volatile bool is_read = false;
    if (!sigsetjmp(way_out, false)) {
        guard.way_out = &way_out;
        for (size_t i = 0; i < size; i++)
            ((char *)to)[i] = ((const volatile char *)from)[i];
        is_read = true;
    }
    guard.way_out = outer;
    return is_read;
}

void *scratch_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        guard_exit(CHILD_SHORT_OF_MEMORY);
    return memory;
}

/* No two addresses give the same hash, since both steps can be undone. */
static uint64_t hash_of(const void *address)
{
    uint64_t product = (uintptr_t)address * 0x9e3779b97f4a7c15;
    return product ^ product >> 32;
}

uint32_t address_get(const struct hash_table *table, const void *address)
{
    return (uint32_t)hash_get(table, hash_of(address));
}

static void grow(struct hash_table *table)
{
    struct hash_table old = *table;
    table->capacity = old.capacity ? 4 * old.capacity : FIRST_CAPACITY;
    table->slots = scratch_memory(table->capacity * sizeof *table->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value)
            *hash_probe(table, old.slots[i].hash) = old.slots[i];
    if (old.capacity)
        munmap(old.slots, old.capacity * sizeof *old.slots);
}

void address_put(struct hash_table *table, const void *address, uint32_t value)
{
    if (table->count >= table->capacity / 4 * 3)
        grow(table);
    struct hash_slot *slot = hash_probe(table, hash_of(address));
    table->count += !slot->value;
    *slot = (struct hash_slot){hash_of(address), value};
}
