/* What is said of a failure that no rule explains. */
#include "core/causes/rules.h"

static void describe_contradiction(const struct situation *situation, struct inquest *inquest)
{
    struct buffer sentence = {0};
    append_contradiction(&sentence, situation->failure);
    EVIDENCE(inquest, "%s", buffer_string(&sentence));
    EVIDENCE(inquest, "Some of that memory may be managed, moved to the host by the driver, or "
                      "given back unseen, so no cause is named.");
    vec_free(&sentence);
}

enum answer unknown_cause(const struct situation *situation, struct inquest *inquest)
{
    inquest->cause.bytes = UNKNOWN;
    if (situation->is_untrue) {
        describe_contradiction(situation, inquest);
        return found(inquest, CONFIDENCE_LOW);
    }
    bool is_blind = !situation->evidence || situation->pool_hides ||
                    coverage_loss(&situation->profile->coverage) == LOSS_EVENTS;
    EVIDENCE(inquest, "%s",
             is_blind ? "This trace lacks what most of the rules need."
                      : "No rule fits what the trace shows.");
    if (situation->profile->has_tensors && situation->requested && !situation->excess &&
        situation->failure->flags & FLAG_TENSOR)
        ADVISE(inquest, "Run cutrace whatif, which tries the allocator's settings on this trace.");
    return found(inquest, CONFIDENCE_LOW);
}
