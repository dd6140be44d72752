/* Causes in which this process has or needs the memory outside PyTorch's allocator. */
#include "core/analysis/libraries.h"
#include "core/causes/rules.h"

/* The framework beside the one that failed, if it has over half of the GPU. */
static struct library_share other_framework(const struct situation *situation)
{
    const struct profile *profile = situation->profile;
    AUTO_FREE library_list libraries = libraries_of(situation->catalog, profile);
    struct library_share largest = libraries.count ? *libraries.items : (struct library_share){0};
    struct library_share failed =
        library_of(situation->catalog, profile, situation->failure->stack);
    bool is_other = largest.smaller_pool && !library_is(&largest, failed.name) &&
                    (uint64_t)largest.bytes > situation->capacity / 2;
    return is_other ? largest : (struct library_share){0};
}

enum answer second_framework(const struct situation *situation, struct rule_result *result)
{
    const struct profile *profile = situation->profile;
    struct library_share framework = other_framework(situation);
    if (!framework.name)
        return NO_SIGN;
    vec_each (site, driver_sites(profile))
        if (library_is(&framework, library_of(situation->catalog, profile, site->stack).name))
            attribute(result, *site, site_bytes(site));
    EVIDENCE("%s holds {%s} (%s) in this same process, from %p.", framework.name,
             SIZE(result->cause.bytes), SHARE(result->cause.bytes), TOP_LINE);
    OFFER(FIX_SMALLER_POOL, SOME(0), 0, plain_name(result, "%s", framework.smaller_pool));
    return found(result, CONFIDENCE_HIGH);
}

static void advise_on_library(const struct situation *situation, struct rule_result *result,
                              const struct library_share *library)
{
    if (library->smaller_pool)
        OFFER(FIX_SMALLER_POOL, SOME(0), 0, plain_name(result, "%s", library->smaller_pool));
    else if (library_is(library, "NCCL"))
        ADVISE(FIX_FEWER_GROUPS);
    else if (library_is(library, "cuFFT"))
        ADVISE(FIX_FEWER_PLANS);
    else
        ADVISE(FIX_FREE_LIBRARY);
}

enum answer non_framework(const struct situation *situation, struct rule_result *result)
{
    const struct balance *balance = &situation->balance;
    if (!situation->profile->coverage.saw_driver)
        return not_judged(result, "the trace has no driver calls");
    uint64_t untraced = minus_or_zero(known_or_zero(balance->untraced), USUAL_CONTEXT);
    uint64_t bytes = balance->traced_other + untraced;
    if (other_framework(situation).name)
        return NO_SIGN;
    if (!is_material(situation, bytes))
        return ruled_out(result, "libraries hold {%s}", SIZE(balance->traced_other));
    attribute_all(result, &situation->profile->other_sites);
    result->cause.bytes = bytes;
    AUTO_FREE library_list libraries = libraries_of(situation->catalog, situation->profile);
    if (libraries.count && balance->traced_other >= untraced) {
        const struct library_share *largest = libraries.items;
        EVIDENCE(
            "This process holds {%s} (%s) outside PyTorch's allocator; %s has {%s} of it, from %p.",
            SIZE(bytes), SHARE(bytes), largest->name ? largest->name : "an unknown library",
            format_signed_size(largest->bytes).text, TOP_LINE);
        advise_on_library(situation, result, largest);
    } else {
        EVIDENCE("This process's context, modules and kernel stacks take {%s} (%s).",
                 SIZE(balance->untraced), SHARE(balance->untraced));
        ADVISE(FIX_LAZY_LOADING);
    }
    return found(result, confidence_by_share(situation, bytes));
}

enum answer page_rounding(const struct situation *situation, struct rule_result *result)
{
    const struct profile *profile = situation->profile;
    uint64_t bytes = situation->balance.rounding;
    if (profile->rounding == UNKNOWN)
        return not_judged(result, "the trace did not keep the sizes of single blocks");
    if (!is_material(situation, bytes))
        return NO_SIGN;
    const struct site *busiest = NULL;
    vec_each (site, driver_sites(profile)) {
        bool is_exact = site->smallest == site->largest && site->largest % (2 * MIB) == 0;
        if (!is_exact && site_bytes(site) > site->blocks * MIB &&
            (!busiest || site->blocks > busiest->blocks))
            busiest = site;
    }
    EVIDENCE("{%s} (%s) is lost to rounding: the driver gives each block above {1 MiB} whole pages "
             "of {2 MiB}.",
             SIZE(bytes), SHARE(bytes));
    if (busiest) {
        attribute(result, *busiest, site_bytes(busiest));
        EVIDENCE("%p has the most blocks: %" PRIu64 ", of {%s} on average.", TOP_LINE,
                 busiest->blocks, SIZE(site_bytes(busiest) / max_u64(busiest->blocks, 1)));
    }
    result->cause.bytes = bytes;
    ADVISE(FIX_LARGER_BLOCKS);
    return found(result, confidence_by_share(situation, bytes));
}

static void describe_starved(const struct situation *situation, struct rule_result *result,
                             uint64_t idle)
{
    static const char kept[] =
        "in empty segments, which it gives back only when it runs short itself";
    const struct failure *failure = situation->failure;
    struct library_share library =
        library_of(situation->catalog, situation->profile, failure->stack);
    if (failure->attempt == ATTEMPT_ALLOCATION)
        EVIDENCE("%s needed memory from the driver while PyTorch kept {%s} %s.",
                 library.name ? library.name : "A library", SIZE(idle), kept);
    else
        EVIDENCE("The driver had too little for {%s} while PyTorch kept {%s} %s.", PURPOSE,
                 SIZE(idle), kept);
    if (failure->attempt == ATTEMPT_LAUNCH)
        EVIDENCE("A kernel's first launch loads its code and takes its local memory.");
}

enum answer starved_library(const struct situation *situation, struct rule_result *result)
{
    const struct failure *failure = situation->failure;
    const struct totals *totals = &situation->profile->totals;
    if (is_for_tensor(situation))
        return NO_SIGN;
    if (totals->stranded == UNKNOWN)
        return not_judged(result, "PyTorch's segments are unknown");
    uint64_t kept = totals->stranded + totals->pending +
                    (situation->evidence ? situation->evidence->captured_idle : 0);
    uint64_t idle = minus_or_zero(situation->balance.idle, kept);
    if (!idle || idle < (situation->requested ? situation->shortfall : USUAL_NEED))
        return ruled_out(result, "PyTorch could have given back only {%s}", SIZE(idle));
    attribute_request(situation, result);
    result->cause.bytes = idle;
    describe_starved(situation, result, idle);
    OFFER(FIX_EMPTY_CACHE, SOME(idle), 0, users_line(situation, result, failure->stack));
    ADVISE(FIX_START_EARLY);
    /* With no size to go by, it is sure only if the cache dwarfs what was free. */
    bool is_sure = situation->requested ||
                   (idle >= max_u64(situation->capacity / 10, GIB) && failure->free < USUAL_NEED);
    return found(result, is_sure ? CONFIDENCE_HIGH : CONFIDENCE_MEDIUM);
}
