#include "recorder/record/marks.h"

#include "recorder/shared/record.h"
#include "recorder/shared/state.h"

#include <stdio.h>

enum { MAX_DEPTH = 32, EARLY_RANGES = 64 };

struct range {
    uint32_t owner, depth;
    char name[NAME_LIMIT + 1];
};

static struct {
    pthread_mutex_t lock;
    _Atomic bool caught_up;
    uint64_t steps;
    size_t count;
    struct range ranges[EARLY_RANGES];
} early = {.lock = PTHREAD_MUTEX_INITIALIZER};

static PER_THREAD struct {
    uint32_t owner, depth;
} own;

static void lock_early(void)
{
    pthread_mutex_lock(&early.lock);
}

static void unlock_early(void)
{
    pthread_mutex_unlock(&early.lock);
}

static void hold_off_fork(void)
{
    pthread_atfork(lock_early, unlock_early, unlock_early);
}

/* If this returns true, the caller holds the lock. */
static bool lock_if_early(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (early.caught_up || recorder.state == RECORDER_STOPPED)
        return false;
    pthread_once(&once, hold_off_fork);
    lock_early();
    if (!early.caught_up)
        return true;
    unlock_early();
    return false;
}

static void record_open(void *argument)
{
    const struct range *range = argument;
    AUTO_FREE struct buffer name = {0};
    buffer_text(&name, range->name);
    record_with((struct event){.kind = EVENT_RANGE, .owner = range->owner, .depth = range->depth},
                &name);
}

void marks_step(void)
{
    if (lock_if_early()) {
        early.steps++;
        unlock_early();
    } else if (recorder_is_active()) {
        record((struct event){.kind = EVENT_STEP, .size = 1});
    }
}

void marks_push(const char *name)
{
    static _Atomic uint32_t owners;
    own.owner = own.owner ? own.owner : ++owners;
    if (++own.depth > MAX_DEPTH)
        return;
    struct range range = {own.owner, own.depth, ""};
    size_t length = name ? strnlen(name, NAME_LIMIT) : 0;
    while (length && (name[length] & 0xc0) == 0x80) /* cut between characters */
        length--;
    snprintf(range.name, sizeof range.name, "%.*s", (int)length, name ? name : "");
    if (lock_if_early()) {
        if (early.count < EARLY_RANGES)
            early.ranges[early.count++] = range;
        unlock_early();
    } else if (recorder_is_active()) {
        recorder_guard(record_open, &range);
    }
}

void marks_pop(void)
{
    if (!own.depth)
        return;
    uint32_t depth = own.depth--;
    if (lock_if_early()) {
        size_t kept = 0;
        for (size_t i = 0; i < early.count; i++)
            if (early.ranges[i].owner != own.owner || early.ranges[i].depth < depth)
                early.ranges[kept++] = early.ranges[i];
        early.count = kept;
        unlock_early();
    } else if (recorder_is_active() && depth <= MAX_DEPTH) {
        record((struct event){.kind = EVENT_RANGE, .owner = own.owner, .depth = depth});
    }
}

void marks_record_early(void)
{
    lock_early();
    if (early.steps)
        record((struct event){.kind = EVENT_STEP, .size = early.steps});
    for (size_t i = 0; i < early.count; i++)
        recorder_guard(record_open, &early.ranges[i]);
    early.caught_up = true;
    unlock_early();
}
