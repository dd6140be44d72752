#include "core/report/coverage.h"

/* Formats for text_add, with no arguments. */
static const char *const trouble_texts[TROUBLE_KINDS] = {
    [TROUBLE_SIMULATED] = "This ran on the simulated device, not on a GPU.",
    [TROUBLE_NO_UNWINDER] =
        "libunwind could not be used, so native frames and operators are missing.",
    [TROUBLE_UNKNOWN_PYTHON] = "This build of Python is not supported, so its lines are missing.",
    [TROUBLE_STACKS_FULL] = "There were too many distinct stacks; later ones are an unknown site.",
    [TROUBLE_WRITE_FAILED] = "Some writes to the trace failed, so its history has gaps.",
    [TROUBLE_FOLDED] = "The ring had room only for totals by site, not for each block; a larger "
                       "CUTRACE_SIZE keeps block sizes and fragmentation.",
    [TROUBLE_STACKS_DROPPED] = "The ring had no room for every stack, so the smaller sites are "
                               "one unknown site; a larger CUTRACE_SIZE keeps them.",
    [TROUBLE_DRIVER_OFF] = "CUTRACE_OFF=driver: segments, fragmentation and other libraries' "
                           "memory are unknown.",
    [TROUBLE_TENSOR_OFF] = "CUTRACE_OFF=tensor: PyTorch's segments count as blocks, and the "
                           "tensors inside them are unknown.",
    [TROUBLE_NATIVE_OFF] = "CUTRACE_OFF=native: native frames and operators are missing.",
    [TROUBLE_STATIC_RUNTIME] = "This PyTorch links the CUDA runtime statically, so freed blocks "
                               "that wait for another stream (record_stream) are shown as idle.",
    [TROUBLE_NOT_FIRST] = "Another preload takes dlsym before cutrace, which may hide calls to the "
                          "driver; put libcutrace.so first in LD_PRELOAD.",
    [TROUBLE_PYTHON_OFF] = "CUTRACE_OFF=python: Python lines are missing.",
    [TROUBLE_ARRAYS_ESTIMATED] = "CUDA arrays count as their elements alone; the driver's padding "
                                 "is not visible.",
    [TROUBLE_SNAPSHOT] = "This came from a PyTorch snapshot, which does not show the GPU's "
                         "capacity, memory outside PyTorch's allocator, other processes, or "
                         "anything before its history began.",
    [TROUBLE_SNAPSHOT_STILL] = "The snapshot has no history, so it shows one moment: the real peak "
                               "and any OOM are unknown. "
                               "torch.cuda.memory._record_memory_history() records one.",
    [TROUBLE_SNAPSHOT_UNTIMED] =
        "The snapshot's history has no clock, so its entries are shown a microsecond apart.",
    [TROUBLE_SNAPSHOT_SIZES] = "Of some blocks that were freed, the snapshot gives only the size "
                               "asked for, so allocated memory before its end may be too low.",
    [TROUBLE_SNAPSHOT_GAPS] = "The snapshot's history leaves entries out, as with skip_actions "
                              "or in PyTorch 2.0, so only the totals at its end are certain.",
    [TROUBLE_OVER_CAPACITY] = "The peak cannot be true: the trace counts more memory than the GPU "
                              "has. Some was managed, moved to the host by the driver, or given "
                              "back unseen.",
    [TROUBLE_END_MISSING] =
        "No exit is on record, so the last {50 ms} of events may be missing, or "
        "more if the disk stalled or failed.",
    [TROUBLE_DISK_FULL] = "The disk was nearly full, so the trace stopped growing and holds less "
                          "history.",
    [TROUBLE_CACHE_DROPPED] =
        "A later cutrace recorded this, in a form whose steps this one cannot read. The totals are "
        "exact, but the steps and the causes that need them are unknown; upgrade cutrace.",
    [TROUBLE_LABELS_FULL] =
        "There were too many distinct shapes and modules; later ones are unknown.",
};

text_list coverage_layers(const struct coverage *coverage)
{
    static const char *const names[] = {"driver", "tensor", "native", "python"};
    const bool seen[] = {coverage->saw_driver, coverage->saw_tensors, coverage->saw_native,
                         coverage->saw_python};
    text_list layers = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (seen[i])
            text_add(text_list_add(&layers), "%s", names[i]);
    return layers;
}

text_list coverage_caveats(const struct coverage *coverage)
{
    text_list caveats = {0};
    for (enum trouble trouble = 0; trouble < TROUBLE_KINDS; trouble++)
        if (coverage_has(coverage, trouble))
            text_add(text_list_add(&caveats), trouble_texts[trouble], 0);
    if (coverage->lost)
        text_add(text_list_add(&caveats), "%" PRIu64 " events were lost, so sites may be wrong.",
                 coverage->lost);
    if (coverage->mismatches)
        text_add(text_list_add(&caveats),
                 "The trace departed from PyTorch's own totals %" PRIu64
                 " time%s; the totals shown are PyTorch's.",
                 coverage->mismatches, plural(coverage->mismatches));
    return caveats;
}

void text_note(struct text *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_styled(out, STYLE_WARNING, "Note:");
    text_add(out, " ");
    text_add_list(out, STYLE_PLAIN, format, arguments);
    text_add(out, "\n");
    va_end(arguments);
}

void text_caveats(struct text *out, const struct coverage *coverage)
{
    CLEANUP(text_list_free) text_list caveats = coverage_caveats(coverage);
    vec_each (caveat, &caveats)
        text_note(out, "%p", caveat);
}

void text_coverage(struct text *out, const struct coverage *coverage)
{
    CLEANUP(text_list_free) text_list layers = coverage_layers(coverage);
    text_add(out, "Recorded: %" PRIu64 " event%s", coverage->events, plural(coverage->events));
    vec_each (layer, &layers)
        text_add(out, "%s%p", layer == layers.items ? "; layers: " : ", ", layer);
    if (coverage->saw_tensors && coverage_is_exact(coverage) && !coverage_loss(coverage) &&
        !coverage_has(coverage, TROUBLE_SNAPSHOT))
        text_add(out, "; totals match PyTorch's");
    text_add(out, "\n");
    if (coverage->recovered)
        text_add(out, "The job recovered from %" PRIu64 " failed allocation%s.\n",
                 coverage->recovered, plural(coverage->recovered));
    text_caveats(out, coverage);
}

const char *at_least(enum loss loss)
{
    return loss_may_hide_peak(loss) ? "at least " : "";
}

const char *at_most(enum loss loss)
{
    return loss_may_hide_peak(loss) ? "at most " : "";
}

struct short_text format_peak(uint64_t bytes, enum loss loss)
{
    return format_short("%s%s", bytes == UNKNOWN ? "" : at_least(loss), SIZE(bytes));
}

const char *loss_name(enum loss loss)
{
    static const char *const names[] = {"none", "history", "end", "events"};
    return names[loss];
}
