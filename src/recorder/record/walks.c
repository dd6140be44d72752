#include "recorder/record/walks.h"

#include "recorder/capture/process.h"
#include "recorder/holders/child.h"
#include "recorder/loader/link_map.h"
#include "recorder/loader/loader_locks.h"
#include "recorder/record/labels.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"

/* What the child's tables take at the object budget. */
#define CHILD_MEMORY (256 * MIB)
/* Cloning cannot be cut short, and copying the page tables of more could outlast the deadline. */
#define MOST_CLONED (128 * GIB)

enum { FAILURES_WALKED = 3, BYTES_PER_TABLE_BYTE = 256 };

static struct {
    _Atomic bool is_announced;
    _Atomic unsigned count; /* of failures */
} walks;

static uint64_t record_walk(enum walk_subject subject, enum walk_state state)
{
    return record((struct event){.kind = EVENT_WALK, .address = subject, .outcome = state});
}

static void look_for_bindings(void *is_loaded)
{
    *(bool *)is_loaded = library_named("libtorch_python.so");
}

/* WALK_NONE in a process that has no tensors in Python. */
static enum walk_state prospect(void)
{
    bool has_bindings = false;
    libraries_hold(look_for_bindings, &has_bindings);
    if (!has_bindings || !settings_allow(PART_TENSOR))
        return WALK_NONE;
    if (!settings_allow(PART_HOLDERS) || !settings_allow(PART_PYTHON))
        return WALK_OFF;
    return child_can_walk() ? WALK_AWAITED : WALK_UNSUPPORTED;
}

void walks_announce(void)
{
    enum walk_state state = prospect();
    if (state == WALK_AWAITED && walks.count >= FAILURES_WALKED)
        state = WALK_TOO_MANY;
    walks.is_announced =
        state != WALK_NONE && record_walk(WALK_OF_NEXT_FAILURE, state) && state == WALK_AWAITED;
}

void walks_start_afresh(void)
{
    walks.count = 0;
}

bool walks_is_due_here(void)
{
    return walks.is_announced && recorder_is_active() && child_has_gil();
}

static void record_holder(uint64_t address, const struct label *label)
{
    uint32_t id = define_label(label);
    if (id)
        record((struct event){.kind = EVENT_HOLDER, .address = address, .label = id});
}

/* The kernel copies pinned pages at once, and all others only when one side writes to them. */
static uint64_t walk(enum walk_subject subject)
{
    struct host_room host = host_memory_room();
    if (host.spare < CHILD_MEMORY + host.pinned + host.anonymous / BYTES_PER_TABLE_BYTE)
        return record_walk(subject, WALK_SHORT_OF_MEMORY);
    if (host.anonymous > MOST_CLONED)
        return record_walk(subject, WALK_TOO_LARGE);
    record_walk(subject, WALK_BEGAN);
    return record_walk(subject, child_walk(subject, record_holder));
}

uint64_t walks_follow_failure(void)
{
    if (!atomic_exchange(&walks.is_announced, false))
        return 0;
    walks.count++;
    return walk(WALK_OF_LAST_FAILURE);
}

void walks_precede_dump(void)
{
    enum walk_state state = prospect();
    if (state == WALK_AWAITED && child_has_gil())
        walk(WALK_OF_DUMP);
    else if (state != WALK_NONE)
        record_walk(WALK_OF_DUMP, state == WALK_AWAITED ? WALK_WITHOUT_GIL : state);
}
