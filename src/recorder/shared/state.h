/* The recorder's life: it starts at a process's first allocation or failure, and its state is
 * never freed. It never aborts; on trouble it says so once, marks the trace and does less. */
#pragma once

#include "recorder/shared/settings.h"
#include "trace/event.h"
#include "trace/header.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>

/* Kept small, since initial-exec TLS is scarce. */
struct thread {
    jmp_buf *rescue; /* where memory_exhausted goes */
    struct stack_cache *stacks;
    uint32_t id;
    bool busy; /* inside our own code, where hooks pass straight through */
    bool is_autograd;
};

extern PER_THREAD struct thread this_thread;

enum recorder_state { RECORDER_IDLE, RECORDER_ACTIVE, RECORDER_STOPPED };

struct recorder {
    _Atomic enum recorder_state state;
    struct identity identity;
    struct settings settings;
};

extern struct recorder recorder;

static inline bool recorder_is_active(void)
{
    return recorder.state == RECORDER_ACTIVE;
}

/* Starts recording unless it has ended; returns whether it is on. */
bool recorder_start(void);
/* For _exit, so safe in a signal handler and after vfork. */
void recorder_note_exit(void);
/* Before, or in the handler of, a signal that will probably end the process. */
void recorder_note_crash(void);

/* Queues an event from this thread. Returns the queue position after it, or 0. */
uint64_t record(struct event event);
uint64_t record_with(struct event event, const struct buffer *payload);
/* The same with no copy, for an event of a valid device and no payload. */
uint64_t record_in_place(struct event *event);
void record_note(const char *key, const char *value);
void record_trouble(enum trouble trouble);

/* Runs work that allocates, with cancellation off. If memory runs out, recording stops and this
 * returns false; locks that `work` took stay taken. */
bool recorder_guard(void (*work)(void *), void *argument);
/* Inside a guard, runs work that allocates under a lock, which is released even if memory runs
 * out. */
void recorder_with_lock(pthread_mutex_t *lock, void (*work)(void *), void *argument);
/* Starts one of the recorder's threads, with every signal blocked. */
bool recorder_spawn(void (*work)(void *));
