#include "core/causes/situation.h"

#include "core/analysis/libraries.h"
#include "core/pytorch/release.h"

static bool pool_hides_most(const struct catalog *catalog, const struct profile *profile)
{
    if (profile->has_tensors)
        return false;
    AUTO_FREE library_list libraries = libraries_of(catalog, profile);
    if (!libraries.count)
        return false;
    const struct library_share *largest = libraries.items;
    return (largest->hidden && !largest->shows_blocks) ||
           (library_is(largest, "PyTorch") && coverage_has(&profile->coverage, TROUBLE_TENSOR_OFF));
}

/* PyTorch asks the driver for whole segments, so that much more than the request must be free. */
static bool is_capped(const struct catalog *catalog, const struct failure *failure)
{
    const struct evidence *evidence = failure->evidence;
    bool asked_driver = evidence && evidence->pressure.retrying;
    return failure->flags & FLAG_TENSOR && !asked_driver && failure->free != UNKNOWN &&
           minus_or_zero(failure->free, release_recorded_conf(catalog).large_segment) >=
               failure_request(failure);
}

/* With no size to go by, it takes more than any usual kernel, context or handle needs. */
bool failure_had_plenty_free(const struct catalog *catalog, const struct failure *failure)
{
    uint64_t requested = failure_request(failure);
    if (failure->free == UNKNOWN || failure->capacity == UNKNOWN || is_capped(catalog, failure))
        return false;
    if (requested == UNKNOWN)
        return failure->free >= max_u64(failure->capacity / 10, 2 * GIB);
    /* The driver cannot hand out its last pages, and the reading is a moment later than the call.
     */
    return minus_or_zero(failure->free, requested) >= max_u64(failure->capacity / 20, 256 * MIB);
}

static bool is_untrue(const struct failure *failure)
{
    CLEANUP(text_free) struct text sentence = {0};
    return text_contradiction(&sentence, failure);
}

bool is_for_tensor(const struct situation *situation)
{
    const struct failure *failure = situation->failure;
    return failure_is_pytorchs(failure) && failure->attempt == ATTEMPT_ALLOCATION;
}

struct short_text purpose(const struct situation *situation)
{
    static const struct short_text purposes[ATTEMPTS] = {
        [ATTEMPT_CONTEXT] = {"a new context"},    [ATTEMPT_MODULE] = {"loading kernels"},
        [ATTEMPT_GRAPH] = {"a CUDA graph"},       [ATTEMPT_RESOURCE] = {"its own use"},
        [ATTEMPT_LAUNCH] = {"a kernel's launch"}, [ATTEMPT_CALL] = {"a CUDA call"},
    };
    uint8_t attempt = situation->failure->attempt;
    return attempt == ATTEMPT_ALLOCATION ? format_size(situation->requested) : purposes[attempt];
}

struct situation situation_of_failure(const struct identity *identity,
                                      const struct catalog *catalog, const struct failure *failure)
{
    const struct totals *totals = &failure->profile.totals;
    uint64_t free = failure->free;
    struct situation situation = {.identity = identity,
                                  .catalog = catalog,
                                  .profile = &failure->profile,
                                  .evidence = failure->evidence,
                                  .failure = failure,
                                  .balance = balance_of(failure),
                                  .requested = known_or_zero(failure_request(failure)),
                                  .room = free == UNKNOWN ? UNKNOWN : totals->reserved + free,
                                  .is_capped = is_capped(catalog, failure),
                                  .has_plenty = failure_had_plenty_free(catalog, failure),
                                  .is_untrue = is_untrue(failure),
                                  .pool_hides = pool_hides_most(catalog, &failure->profile)};
    situation.capacity = failure->capacity != UNKNOWN ? failure->capacity
                         : free != UNKNOWN            ? situation.room
                                                      : totals->reserved;
    situation.shortfall = minus_or_zero(situation.requested, known_or_zero(free));
    if (free != UNKNOWN)
        situation.excess = minus_or_zero(situation.shortfall, situation.balance.idle);
    situation.inventory = inventory_take(catalog, failure->evidence, failure);
    if (!situation.is_untrue)
        situation.need = need_of(catalog, failure, &situation.inventory, situation.room);
    return situation;
}

uint64_t device_room(const struct model *model, const struct device *device)
{
    const struct device_facts *facts = &model->catalog->devices[device->index];
    if (!facts->name || !device->pressure.sampled || device_exceeds_capacity(model, device))
        return UNKNOWN;
    struct totals totals = device->watermarks[WATERMARK_PEAK].totals;
    return minus_or_zero(facts->capacity,
                         device->pressure.untraced + totals.other + totals.other_idle);
}

struct situation situation_of_run(const struct identity *identity, const struct run_facts *run)
{
    const struct model *model = run->model;
    struct situation situation = {.identity = identity,
                                  .catalog = model->catalog,
                                  .profile = run->profile,
                                  .evidence = run->evidence,
                                  .run = run,
                                  .inventory = inventory_take(model->catalog, run->evidence, NULL),
                                  .room = UNKNOWN};
    if (run->profile) {
        situation.capacity = model->catalog->devices[run->profile->device].capacity;
        situation.room = device_room(model, model->devices[run->profile->device]);
        situation.is_untrue = device_exceeds_capacity(model, model->devices[run->profile->device]);
        situation.pool_hides = pool_hides_most(model->catalog, run->profile);
    }
    return situation;
}

void situation_free(struct situation *situation)
{
    inventory_free(&situation->inventory);
}
