#include "recorder/record/labels.h"

#include "base/hash.h"
#include "recorder/shared/printer.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"

/* What the table here and the model's copies may take together: some 250,000 usual labels. */
#define MEMORY_LIMIT (24 * MIB)

enum { COST_OF_A_LABEL = 64, RECENT_LABELS = 1 << 14 };

_Static_assert(MEMORY_LIMIT / COST_OF_A_LABEL < MAX_DEFINITIONS, "every id must be valid");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hash_table ids;
static uint64_t memory;

/* Indexed by a hash's low bits. Each word is a hash with an id in place of its lowest bits. */
static _Atomic uint64_t recent[RECENT_LABELS];

struct lookup {
    const struct label *label;
    uint64_t hash;
    uint32_t id;
};

static void note_full(void)
{
    record_trouble(TROUBLE_LABELS_FULL);
    say("too many distinct shapes and modules; new ones are recorded as unknown");
}

static void find_or_define(void *argument)
{
    struct lookup *lookup = argument;
    struct buffer payload = {(uint8_t *)lookup->label->bytes, lookup->label->size, 0};
    if ((lookup->id = (uint32_t)hash_get(&ids, lookup->hash)))
        return;
    if (memory > MEMORY_LIMIT) {
        SAY_FIRST_TIME(note_full());
    } else if (record_with((struct event){.kind = EVENT_LABEL, .label = ids.count + 1}, &payload)) {
        memory += payload.count + COST_OF_A_LABEL;
        hash_put(&ids, lookup->hash, ids.count + 1);
        lookup->id = (uint32_t)ids.count;
    }
}

static void look_up(void *lookup)
{
    recorder_with_lock(&lock, find_or_define, lookup);
}

uint32_t define_label(const struct label *label)
{
    if (!label->size || !recorder_is_active())
        return 0;
    struct lookup lookup = {label, hash_bytes(label->bytes, label->size, 0), 0};
    _Atomic uint64_t *slot = &recent[lookup.hash % RECENT_LABELS];
    uint64_t tag = lookup.hash / MAX_DEFINITIONS * MAX_DEFINITIONS, id = *slot ^ tag;
    if (id && id < MAX_DEFINITIONS)
        return (uint32_t)id;
    if (recorder_guard(look_up, &lookup) && lookup.id)
        *slot = tag | lookup.id;
    return lookup.id;
}
