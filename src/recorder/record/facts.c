#include "recorder/record/facts.h"

#include "base/units.h"
#include "base/wakeup.h"
#include "recorder/capture/process.h"
#include "recorder/loader/loader.h"
#include "recorder/record/marks.h"
#include "recorder/shared/printer.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"
#include "recorder/stacks/native.h"

#include <sys/resource.h>

static _Atomic bool python_awaited;

struct process_facts facts_gather(void)
{
    struct process_facts facts = {.simulated = driver_is_simulated(),
                                  .comes_first = loader_comes_first(),
                                  .driver_version = driver_version()};
    if (settings_allow(PART_PYTHON))
        facts.python = python_find(facts.python_version, sizeof facts.python_version);
    return facts;
}

static void record_python(enum python_support support, const char *version)
{
    python_awaited = support == PYTHON_ABSENT && settings_allow(PART_PYTHON);
    if (support != PYTHON_ABSENT)
        record_note("python", version);
    if (support == PYTHON_UNSUPPORTED) {
        record_trouble(TROUBLE_UNKNOWN_PYTHON);
        say("cannot read the stacks of this build of Python %s; recording native stacks only",
            version);
    }
}

void facts_look_for_python(void)
{
    char version[32];
    if (python_awaited)
        record_python(python_find(version, sizeof version), version);
}

void facts_record(const struct process_facts *facts)
{
    static const enum trouble if_off[] = {[PART_DRIVER] = TROUBLE_DRIVER_OFF,
                                          [PART_TENSOR] = TROUBLE_TENSOR_OFF,
                                          [PART_NATIVE] = TROUBLE_NATIVE_OFF,
                                          [PART_PYTHON] = TROUBLE_PYTHON_OFF};
    if (facts->simulated)
        record_trouble(TROUBLE_SIMULATED);
    if (!facts->comes_first)
        record_trouble(TROUBLE_NOT_FIRST);
    for (enum part part = 0; part < COUNT_OF(if_off); part++)
        if (!settings_allow(part))
            record_trouble(if_off[part]);
    unwinder_note_absence();
    record_python(facts->python, facts->python_version);
    int cuda = facts->driver_version;
    if (cuda)
        record_note("cuda-driver", format_short("%d.%d", cuda / 1000, cuda % 1000 / 10).text);
    process_describe_launch(record_note);
    marks_record_early();
}

static void record_device(void *device)
{
    struct device_identity identity;
    if (!driver_identify(*(int *)device, &identity))
        return;
    AUTO_FREE struct buffer payload = {0};
    buffer_text(&payload, identity.name);
    buffer_text(&payload, identity.uuid);
    struct event event = {
        .kind = EVENT_DEVICE, .device = *(int *)device, .size = identity.capacity};
    event.traits = (identity.integrated ? DEVICE_INTEGRATED : 0) |
                   (identity.under_mps ? DEVICE_UNDER_MPS : 0) |
                   (access("/dev/dxg", F_OK) == 0 ? DEVICE_UNDER_WSL : 0);
    struct rlimit addresses;
    if (getrlimit(RLIMIT_AS, &addresses) == 0 && addresses.rlim_cur != RLIM_INFINITY)
        event.address_limit = addresses.rlim_cur;
    record_with(event, &payload);
}

void facts_describe_device(int device)
{
    static _Atomic bool described[MAX_DEVICES];
    if (is_gpu((unsigned)device) && !described[device] &&
        !atomic_exchange(&described[device], true))
        recorder_guard(record_device, &device);
}

void facts_sample_device(int device)
{
    /* The context grows as kernels load, and a job may take its last segment within a second. */
    enum { EAGER_SAMPLES = 256 };
    static _Atomic uint64_t next_due[MAX_DEVICES], samples[MAX_DEVICES];
    uint64_t now = now_ns();
    if (!is_gpu((unsigned)device) || (samples[device] >= EAGER_SAMPLES && now < next_due[device]))
        return;
    samples[device]++;
    next_due[device] = now + MILLISECONDS(1000);
    struct event sample = {.kind = EVENT_DEVICE_SAMPLE, .device = device};
    driver_memory(device, &sample.free_bytes, &sample.capacity);
    if (sample.free_bytes != UNKNOWN)
        record(sample);
}
