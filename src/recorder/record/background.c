#include "recorder/record/background.h"

#include "base/wakeup.h"
#include "recorder/capture/host_memory.h"
#include "recorder/capture/raw_exits.h"
#include "recorder/capture/software.h"
#include "recorder/record/facts.h"
#include "recorder/shared/state.h"
#include "recorder/writer/tail_writer.h"

#include <pthread.h>

/* Each pass over a symbol table costs milliseconds, so names are sought in batches. */
#define NAMING_PERIOD MILLISECONDS(100)
#define SAMPLE_PERIOD MILLISECONDS(1000)
#define FIRST_LOOK_WAIT MILLISECONDS(500)

struct unnamed {
    const struct module *module;
    struct symbol_query query;
};

typedef VEC(struct unnamed) unnamed_list;

static struct {
    pthread_mutex_t lock; /* for `unnamed` */
    unnamed_list unnamed;
    _Atomic uint64_t asked, answered;
    _Atomic uint64_t overdue; /* the last question that outlasted its deadline */
    _Atomic bool has_looked;
    struct wakeup work, done;
} helper = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void add_unnamed(void *frame)
{
    *vec_push(&helper.unnamed) = *(struct unnamed *)frame;
}

void helper_name_frame(uint32_t id, const struct module *module, uint64_t address)
{
    struct unnamed frame = {module, {.address = address, .tag = id}};
    recorder_with_lock(&helper.lock, add_unnamed, &frame);
}

static int by_module(const void *left, const void *right)
{
    const struct unnamed *a = left, *b = right;
    return compare_u64((uintptr_t)a->module, (uintptr_t)b->module);
}

static void record_name(const struct symbol_query *query)
{
    struct buffer payload = {0};
    buffer_text(&payload, query->name);
    if (query->name)
        record_with((struct event){.kind = EVENT_SYMBOL, .address = query->tag}, &payload);
    vec_free(&payload);
    free(query->name);
}

static void name_frames(void)
{
    pthread_mutex_lock(&helper.lock);
    unnamed_list frames = helper.unnamed;
    helper.unnamed = (unnamed_list){0};
    pthread_mutex_unlock(&helper.lock);

    VEC(struct symbol_query) queries = {0};
    vec_sort(&frames, by_module);
    vec_each (frame, &frames) {
        *vec_push(&queries) = frame->query;
        if (frame + 1 < frames.items + frames.count && frame[1].module == frame->module)
            continue;
        elf_name_functions(frame->module->path, &frame->module->build_id, queries.items,
                           queries.count);
        vec_each (query, &queries)
            record_name(query);
        queries.count = 0;
    }
    vec_free(&queries);
    vec_free(&frames);
}

/* The samples are also the clock by which an open failure becomes final in an idle job. */
static void sample(void)
{
    struct host_reading host = host_memory_read();
    struct buffer kills = {0};
    buffer_varint(&kills, host.cgroup_kills);
    record_with((struct event){.kind = EVENT_HOST_SAMPLE,
                               .address = host.cgroup_used,
                               .size = host.cgroup_limit,
                               .resident = host.resident,
                               .available = host.available},
                &kills);
    vec_free(&kills);
}

static void run(void *unused)
{
    (void)unused;
    uint64_t next_sample = 0;
    if (!raw_exits_find())
        tail_clear_flag(TAIL_RAW_EXIT);
    helper.has_looked = true;
    wake(&helper.done);
    while (recorder.state != RECORDER_STOPPED) {
        uint64_t deadline = now_ns() + NAMING_PERIOD;
        wait_until(&helper.work, helper.asked != helper.answered, deadline);
        if (recorder.state == RECORDER_IDLE) /* there may be no queue yet */
            continue;
        uint64_t asked = helper.asked;
        bool is_first = !next_sample;
        name_frames();
        /* Once more before the first report, for what has been imported since. */
        if (is_first || (asked && !helper.answered))
            software_describe_versions(record_note);
        bool is_due = now_ns() >= next_sample;
        if (is_due) {
            sample();
            next_sample = now_ns() + SAMPLE_PERIOD;
        }
        helper.answered = asked;
        wake(&helper.done);
        if (is_due && !is_first && recorder_is_active())
            facts_look_for_python();
        if (recorder_is_active() && !tail_has_flag(TAIL_RAW_EXIT) && raw_exits_find())
            tail_set_flag(TAIL_RAW_EXIT);
    }
}

bool helper_start(void)
{
    uint64_t deadline = now_ns() + FIRST_LOOK_WAIT;
    tail_set_flag(TAIL_RAW_EXIT);
    bool started = recorder_spawn(run);
    wait_until(&helper.done, helper.has_looked || !started, deadline);
    return started;
}

void helper_catch_up(uint64_t deadline)
{
    if (helper.answered < helper.overdue)
        deadline = 0;
    uint64_t ticket = ++helper.asked;
    wake(&helper.work);
    wait_until(&helper.done, helper.answered >= ticket, deadline);
    if (helper.answered < ticket && deadline)
        helper.overdue = ticket;
}
