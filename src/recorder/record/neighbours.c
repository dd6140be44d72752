#include "recorder/record/neighbours.h"

#include "base/wakeup.h"
#include "recorder/capture/nvml.h"
#include "recorder/capture/process.h"
#include "recorder/record/peers.h"
#include "recorder/shared/state.h"

/* There is one question at a time. Each stage says whose `device` and `processes` are. */
enum stage {
    FREE,
    TAKEN,     /* the asker's, who writes the question */
    ASKED,     /* the thread's */
    ANSWERED,  /* the asker's again */
    ABANDONED, /* still the thread's, but the asker has given up */
};

static struct {
    _Atomic enum stage stage;
    struct device_identity device;
    struct buffer processes;
    bool has_thread;
    struct wakeup changed;
} question;

static bool advance(enum stage from, enum stage to)
{
    return atomic_compare_exchange_strong(&question.stage, &from, to);
}

static void enter(enum stage stage)
{
    question.stage = stage;
    wake(&question.changed);
}

static bool is_open(void)
{
    enum stage stage = question.stage;
    return stage == ASKED || stage == ABANDONED;
}

static void run(void *unused)
{
    (void)unused;
    while (recorder.state != RECORDER_STOPPED) {
        uint64_t deadline = now_ns() + MILLISECONDS(1000);
        wait_until(&question.changed, is_open(), deadline);
        if (!is_open())
            continue;
        question.processes.count = 0;
        nvml_list_processes(&question.device, &question.processes);
        /* Peers that come after their failure would be taken for the next one's. */
        if (question.stage == ASKED && process_may_have_siblings())
            peers_record(question.device.uuid, &question.processes);
        if (advance(ASKED, ANSWERED))
            wake(&question.changed);
        else
            enter(FREE);
    }
}

bool neighbours_ask(const struct device_identity *device, uint64_t deadline)
{
    bool is_taken = false;
    if (!*device->uuid)
        return false;
    wait_until(&question.changed, (is_taken = advance(FREE, TAKEN)) || question.stage == ABANDONED,
               deadline);
    if (!is_taken)
        return false;
    question.device = *device;
    question.has_thread = question.has_thread || recorder_spawn(run);
    bool is_asked = question.has_thread;
    enter(is_asked ? ASKED : FREE);
    return is_asked;
}

void neighbours_await(struct buffer *answer, uint64_t deadline)
{
    wait_until(&question.changed, question.stage == ANSWERED, deadline);
    if (advance(ASKED, ABANDONED)) {
        wake(&question.changed);
        return;
    }
    buffer_append(answer, question.processes.items, question.processes.count);
    enter(FREE);
}
