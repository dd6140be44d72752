#include "tools/fit/search.h"

#include "tools/replay/repeats.h"

#include <math.h>

/* The log's request for a scaled one on a stream. */
static uint32_t operand_for(struct search *search, struct hash_table *operands, uint32_t stream,
                            struct source source)
{
    uint64_t key =
        hash_step(hash_step(0, (uint64_t)stream << 32 | source.request), source.is_scratch);
    struct requests *requests = &search->log->requests;
    if (!hash_get(operands, key)) {
        *vec_push(&search->sources) = source;
        *vec_push(&requests->list) = request_exactly(stream, BLOCK_GRAIN);
        hash_put(operands, key, requests->list.count);
    }
    return (uint32_t)hash_get(operands, key) - 1;
}

uint64_t bytes_never_free(const struct trial *trial)
{
    const struct pressure *pressure = &trial_device(trial)->pressure;
    uint64_t least = pressure->sampled ? pressure->untraced : 0;
    vec_each (bounds, &trial->log.untraced)
        least = trial->log.has_readings ? min_u64(least, bounds->least) : least;
    return least;
}

void search_begin(struct search *search, const struct scaling *scaling)
{
    struct request_log *log = &scaling->trial->log;
    *search = (struct search){scaling, log, .first = log->requests.list.count, .multiple = 1};
    CLEANUP(hash_clear) struct hash_table operands = {0};
    AUTO_FREE __typeof__(log->entries) recorded = log->entries;
    log->entries = (__typeof__(recorded)){0};
    log->timestamps.count = 0;
    uint32_t block = 0, scratch_slot = log->slot_count++;
    vec_each (entry, &recorded) {
        if (entry->kind != LOG_ALLOC) {
            request_log_add(log, 0, entry->kind, entry->slot, entry->operand);
            continue;
        }
        const struct scaled_request *request = request_of(scaling, block);
        struct source source = {.request = scaling->request_of.items[block++]};
        uint32_t stream = log->requests.list.items[entry->operand].stream;
        search->has_workspaces |= request->is_workspace;
        request_log_add(log, 0, request->is_workspace ? LOG_OPTIONAL_ALLOC : LOG_ALLOC, entry->slot,
                        operand_for(search, &operands, stream, source));
        source.is_scratch = request->sum.columns;
        if (source.is_scratch) {
            request_log_add(log, 0, LOG_ALLOC, scratch_slot,
                            operand_for(search, &operands, stream, source));
            request_log_add(log, 0, LOG_FREE, scratch_slot, 0);
        }
    }
    /* The context grows as kernels are loaded, so the run's last reading counts too. */
    const struct pressure *pressure = &trial_device(scaling->trial)->pressure;
    struct bounds *last = &log->untraced.items[log->untraced.count - 1];
    if (pressure->sampled && !log->has_readings)
        *last = (struct bounds){pressure->untraced, pressure->untraced};
    else if (pressure->sampled)
        last->most = max_u64(last->most, pressure->untraced);
    request_log_find_repeats(log);
}

void search_free(struct search *search)
{
    vec_free(&search->sources);
}

uint64_t size_within(const struct scaling *scaling, uint64_t bytes)
{
    uint64_t low = 0, high = scaling->trial->size;
    while (low < LARGEST_JOB_SIZE &&
           scaling_peak(scaling, high, ALL_REQUESTS).bytes <= (double)bytes) {
        low = high;
        high = min_u64(8 * high, LARGEST_JOB_SIZE);
    }
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        bool is_within = scaling_peak(scaling, middle, ALL_REQUESTS).bytes <= (double)bytes;
        *(is_within ? &low : &high) = middle;
    }
    return low;
}

static void set_size(struct search *search, uint64_t size)
{
    for (size_t i = 0; i < search->sources.count; i++) {
        struct request *request = &search->log->requests.list.items[search->first + i];
        struct source source = search->sources.items[i];
        const struct scaled_request *scaled = &search->scaling->requests.items[source.request];
        double bytes = source.is_scratch ? fmax(1, scratch_bytes(search->scaling, scaled, size))
                                         : request_bytes(scaled, size);
        request->least = request->most = round_up_to((uint64_t)round(bytes), BLOCK_GRAIN);
    }
}

static bool replay_fits(struct search *search, const struct question *question, uint64_t number,
                        bool needs_workspaces)
{
    struct outcome outcome = replay_run(search->log, question, number);
    return outcome.fits && !outcome.crowds_driver && !(needs_workspaces && outcome.left_out);
}

/* A larger size loads kernels that the trials did not, as for sorting or for other shapes of
 * matrices. They are taken to need up to three quarters of what the trial's own took. */
static uint64_t headroom_of(const struct trial *trial, uint64_t capacity)
{
    enum { MOST_FOR_KERNELS = 192 * MIB, PARTS = 400 };
    const struct pressure *pressure = &trial_device(trial)->pressure;
    uint64_t taken = bytes_never_free(trial);
    uint64_t loaded = pressure->sampled ? minus_or_zero(pressure->untraced, taken) : 0;
    return max_u64(minus_or_zero(capacity, taken) / PARTS,
                   min_u64(loaded / 4 * 3, MOST_FOR_KERNELS));
}

bool search_fits(struct search *search, const struct question *question, uint64_t size,
                 bool needs_workspaces)
{
    uint64_t count = replay_count(search->log), exceptions_left = replay_exceptions(count);
    set_size(search, size);
    search->log->headroom = headroom_of(search->scaling->trial, question->capacity);
    for (uint64_t number = 0; number < count; number++)
        if (!replay_fits(search, question, number, needs_workspaces) &&
            (!replay_is_strict(number) || !exceptions_left--))
            return false;
    return true;
}

/* A size may fit where a smaller one does not, since its blocks fall otherwise. So this comes down
 * from the top, in strides that grow from 0.5% to 3%. */
uint64_t search_largest(struct search *search, const struct question *question, uint64_t most,
                        bool needs_workspaces)
{
    enum { FINE_STRIDES = 200, COARSE_STRIDES = 32 };
    uint64_t top = most / search->multiple, count = top;
    while (count && !search_fits(search, question, count * search->multiple, needs_workspaces))
        count -=
            max_u64(1, min_u64(count / COARSE_STRIDES, count / FINE_STRIDES + (top - count) / 16));
    return count * search->multiple;
}

struct outcome search_peaks(struct search *search, uint64_t size)
{
    struct question question = {search->log->conf, LARGEST_SIZE};
    question.conf.fraction = 1;
    set_size(search, size);
    return replay_run(search->log, &question, 0);
}
