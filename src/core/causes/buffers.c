/* Data that fills much of the GPU by itself: a data set, a replay buffer, a cache made in advance.
 */
#include "core/causes/shrinking.h"

#include "core/causes/keepers.h"
#include "core/stacks/naming.h"

/* The least that a buffer takes, as one part in so many of the GPU. Less is enough where the
 * request is one more of its tensors, since the buffer is then still filling. */
enum { WHOLE_BUFFER_SHARE = 4, FILLING_BUFFER_SHARE = 8, REQUESTED_BUFFER_SHARE = 3 };

/* Data that the program keeps, or is about to, outside any model's pass. */
static bool is_data(const struct situation *situation, const struct item *item)
{
    const struct survival *survival = &item->study->survival[SERIES_OUTER];
    if (item->set.kind == KIND_TEMPORARIES)
        return is_input(situation, item->study) &&
               (!situation->evidence->series->count ||
                operator_is(situation, item->set.stack, FACTORIES));
    return item->set.kind == KIND_BUFFERS ||
           (item->set.kind == KIND_OTHER && item->set.stack && survival->generations <= 1 &&
            item->holder_kind != HOLDER_GRAPH);
}

/* Equal for the tensors of one function that fills them itself, such as every layer's keys and
 * values; and for any others, of one holder or with no walk of one site. */
static uint64_t function_key(const struct situation *situation, uint32_t stack)
{
    const struct frame *frame = name_site(situation->catalog, stack).place.frame;
    return frame && operator_is(situation, stack, FACTORIES) &&
                   strcmp(frame->function, "<module>") != 0
               ? hash_text(hash_text(0, frame->file), frame_function(frame)) | 1
               : 0;
}

static uint64_t buffer_key(const struct situation *situation, const struct item *item)
{
    bool is_held = item->holder_kind != UNKNOWN && item->holder_kind != HOLDER_NATIVE;
    uint64_t key = function_key(situation, item->set.stack);
    return key ? key
               : hash_step(hash_step(is_held, 1), is_held ? item->set.holder : item->set.stack);
}

static void offer_for_buffer(const struct situation *situation, struct rule_result *result,
                             const struct site_study *study, uint32_t holder, uint64_t bytes)
{
    const struct text *name = path_of(situation, result, holder);
    if (study->phase == PHASE_PLAIN && operator_is(situation, study->site.stack, "to"))
        OFFER(FIX_DATA_ON_CPU, AT_MOST(bytes), 0, name);
    else if (study->phase == PHASE_PLAIN && !is_input(situation, study))
        OFFER(FIX_RELEASE, SOME(bytes), 0, name);
    OFFER(FIX_SMALLER_BUFFER, SOME(bytes), terms_of(situation->catalog, study->site.stack), name);
}

/* The items that share the key with the most bytes. */
struct largest_buffer {
    const struct item *first; /* NULL if there are none */
    uint64_t key, bytes, blocks;
    struct shape shapes;
};

static struct largest_buffer attribute_largest(const struct situation *situation,
                                               struct rule_result *result)
{
    CLEANUP(hash_clear) struct hash_table sums = {0};
    AUTO_FREE VEC(uint64_t) keys = {0};
    struct largest_buffer buffer = {0};
    items_each (item) {
        bool counts = item->set.bytes >= situation->capacity / 1000 && is_data(situation, item);
        uint64_t key = *vec_push(&keys) = counts ? buffer_key(situation, item) : 0;
        if (!key)
            continue;
        hash_put(&sums, key, hash_get(&sums, key) + item->set.bytes);
        buffer.key = hash_get(&sums, key) > buffer.bytes ? key : buffer.key;
        buffer.bytes = hash_get(&sums, buffer.key);
    }
    for (size_t i = 0; buffer.key && i < keys.count; i++) {
        const struct item *item = &situation->inventory.items.items[i];
        if (keys.items[i] != buffer.key)
            continue;
        attribute_item(result, item);
        shape_merge(&buffer.shapes, &item->shape);
        buffer.blocks += item->set.blocks;
        buffer.first = buffer.first ? buffer.first : item;
    }
    return buffer;
}

static void describe_buffer(const struct situation *situation, struct rule_result *result,
                            const struct largest_buffer *buffer, bool fails_there)
{
    CLEANUP(text_free) struct text words = {0};
    const struct text *name = path_of(situation, result, buffer->first->set.holder);
    if (name)
        text_add(&words, "%p%s, ", name,
                 buffer->first->set.bytes < buffer->bytes / 10 * 9 ? " and the like" : "");
    if (buffer->blocks > 1)
        text_add(&words, "{%" PRIu64 " x} ", buffer->blocks);
    if (buffer->shapes.state == SHAPE_KNOWN)
        text_shape(&words, &buffer->shapes);
    else
        text_add(&words, buffer->blocks > 1 ? "tensors" : "a tensor");
    EVIDENCE("{%s} (%s) is %p%s, from %p.", SIZE(buffer->bytes), SHARE(buffer->bytes), &words,
             fails_there ? ", with more still to come" : "", TOP_LINE);
    describe_spare(situation, result);
    offer_for_buffer(situation, result, buffer->first->study, buffer->first->set.holder,
                     buffer->bytes);
    if (!is_for_tensor(situation) && situation->requested < USUAL_NEED)
        ADVISE(FIX_LEAVE_ROOM);
    size_t first = result->cause.fixes.count;
    offer_for_batch(situation, result);
    rank_fixes(result, first);
}

static bool requests_buffer(const struct situation *situation)
{
    const struct site_study *failed = &situation->evidence->failed;
    return situation->requested > situation->capacity / REQUESTED_BUFFER_SHARE &&
           situation->requested <= situation->capacity && is_for_tensor(situation) &&
           is_input(situation, failed) && !failed->usual_steps &&
           !situation->inventory.kinds[KIND_ACTIVATIONS];
}

enum answer dominant_buffer(const struct situation *situation, struct rule_result *result)
{
    if (!situation->profile->has_tensors || may_be_waking(situation))
        return NO_SIGN;
    struct largest_buffer buffer = attribute_largest(situation, result);
    uint64_t bytes = buffer.bytes, requested = situation->requested;
    if (requested > bytes && requests_buffer(situation)) {
        forget_attribution(result);
        attribute_request(situation, result);
        EVIDENCE("This request alone would take {%s} (%s), at %p.", SIZE(requested),
                 SHARE(requested), TOP_LINE);
        offer_for_buffer(situation, result, &situation->evidence->failed, 0, requested);
        return found(result, CONFIDENCE_MEDIUM);
    }
    bool fails_there = buffer.key == function_key(situation, situation->failure->stack);
    bool is_full =
        max_u64(situation->need.likely, situation->balance.allocated) >= situation->room / 5 * 4;
    bool is_large =
        fails_there ? bytes >= situation->capacity / FILLING_BUFFER_SHARE
                    : bytes >= situation->capacity / WHOLE_BUFFER_SHARE && requested <= bytes / 4;
    if (!buffer.first || !is_full || !is_large || !is_material(situation, bytes))
        return NO_SIGN;
    describe_buffer(situation, result, &buffer, fails_there);
    result->cause.weight = fails_there ? 2 * bytes : bytes;
    return found(result, bytes >= situation->capacity / 2 ? CONFIDENCE_HIGH : CONFIDENCE_MEDIUM);
}
