/* The background thread, which records the facts that are slow to get: function names, versions,
 * host memory and raw exits. Whoever waits for it goes on at a deadline, with what is ready. */
#include "recorder/record/threads.h"

#include "base/wakeup.h"
#include "recorder/capture/process.h"
#include "recorder/record/facts.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"
#include "recorder/stacks/definitions.h"
#include "recorder/stacks/source_digests.h"

/* Each pass over a symbol table costs milliseconds, so names are sought in batches. */
#define NAMING_PERIOD MILLISECONDS(100)
#define SAMPLE_PERIOD MILLISECONDS(1000)
#define FIRST_LOOK_WAIT MILLISECONDS(500)

static struct {
    _Atomic uint64_t asked, answered;
    _Atomic uint64_t overdue; /* the last question that outlasted its deadline */
    _Atomic bool has_looked;
    struct wakeup work, done;
} background;

/* The samples are also the clock by which an open failure becomes final in an idle job. */
static void sample(void)
{
    struct host_reading host = host_memory_read();
    AUTO_FREE struct buffer kills = {0};
    buffer_varint(&kills, host.cgroup_kills);
    record_with((struct event){.kind = EVENT_HOST_SAMPLE,
                               .address = host.cgroup_used,
                               .size = host.cgroup_limit,
                               .resident = host.resident,
                               .available = host.available},
                &kills);
}

static void run(void *context UNUSED)
{
    uint64_t next_sample = 0;
    if (!raw_exits_find())
        recorder.tail_flags &= ~(uint64_t)TAIL_RAW_EXIT;
    background.has_looked = true;
    wake(&background.done);
    while (recorder.state != RECORDER_STOPPED) {
        uint64_t deadline = now_ns() + NAMING_PERIOD;
        wait_until(&background.work, background.asked != background.answered, deadline);
        if (recorder.state == RECORDER_IDLE) /* there may be no queue yet */
            continue;
        uint64_t asked = background.asked;
        bool is_first = !next_sample;
        source_digests_serve();
        definitions_name_frames();
        /* Once more before the first report, for what has been imported since. */
        if (is_first || (asked && !background.answered))
            process_describe_versions(record_note);
        bool is_due = now_ns() >= next_sample;
        if (is_due) {
            sample();
            next_sample = now_ns() + SAMPLE_PERIOD;
        }
        background.answered = asked;
        wake(&background.done);
        if (is_due && !is_first && recorder_is_active())
            facts_look_for_python();
        if (recorder_is_active() && !(recorder.tail_flags & TAIL_RAW_EXIT) && raw_exits_find())
            recorder.tail_flags |= TAIL_RAW_EXIT;
    }
}

bool background_start(void)
{
    uint64_t deadline = now_ns() + FIRST_LOOK_WAIT;
    recorder.tail_flags |= TAIL_RAW_EXIT;
    bool started = recorder_spawn(run);
    wait_until(&background.done, background.has_looked || !started, deadline);
    return started;
}

void background_catch_up(uint64_t deadline)
{
    if (background.answered < background.overdue)
        deadline = 0;
    uint64_t ticket = ++background.asked;
    wake(&background.work);
    wait_until(&background.done, background.answered >= ticket, deadline);
    if (background.answered < ticket && deadline)
        background.overdue = ticket;
}
