#include "core/report/context.h"

#include "base/units.h"

#include <inttypes.h>

enum { RANGES_SHOWN = 12 };

/* The trace and the JSON have every package; these are the ones that decide memory use. */
static const struct {
    const char *key, *label;
} shown_notes[] = {
    {"script", ""},
    {"python", "Python "},
    {"package:torch", "torch "},
    {"package:transformers", "transformers "},
    {"package:accelerate", "accelerate "},
    {"package:deepspeed", "deepspeed "},
    {"package:trl", "trl "},
    {"package:peft", "peft "},
    {"package:lightning", "lightning "},
    {"package:vllm", "vllm "},
    {"package:jax", "jax "},
    {"package:tensorflow", "tensorflow "},
    {"cuda-runtime", "CUDA runtime "},
    {"cuda-driver", "CUDA driver "},
    {"nvidia-driver", "NVIDIA driver "},
};

void append_marks(struct buffer *out, const struct profile *profile)
{
    if (profile->step)
        buffer_printf(out, ", step %" PRIu64, profile->step);
    if (profile->ranges && *profile->ranges)
        buffer_printf(out, ", in %s", profile->ranges);
}

void text_host(struct buffer *out, const struct profile *profile)
{
    const struct host_state *host = &profile->host;
    if (profile->managed && profile->device != DEVICE_MANAGED)
        buffer_printf(out, "Managed memory: %s, of which an unknown part is on the GPU\n",
                      SIZE(profile->managed));
    if (!host->resident && !profile->pinned_host)
        return;
    buffer_printf(out, "Host memory: %s resident", SIZE(host->resident ? host->resident : UNKNOWN));
    if (profile->pinned_host)
        buffer_printf(out, ", %s pinned", SIZE(profile->pinned_host));
    if (host->available)
        buffer_printf(out, ", %s available", SIZE(host->available));
    if (host->cgroup_limit)
        buffer_printf(out, "; the cgroup uses %s of %s", SIZE(host->cgroup_used),
                      SIZE(host->cgroup_limit));
    buffer_printf(out, "\n");
}

void text_software(struct buffer *out, const struct catalog *catalog)
{
    bool listed = false;
    for (size_t i = 0; i < COUNT_OF(shown_notes); i++) {
        const char *value = catalog_note(catalog, shown_notes[i].key);
        if (value)
            buffer_printf(out, "%s%s%s", listed ? ", " : "Running: ", shown_notes[i].label, value);
        listed |= value != NULL;
    }
    buffer_printf(out, "%s", listed ? "\n" : "");
    listed = false;
    vec_each (note, &catalog->notes) {
        if (!starts_with(note->key, "env:"))
            continue;
        buffer_printf(out, "%s%s=%s", listed ? " " : "Settings: ", note->key + strlen("env:"),
                      note->value);
        listed = true;
    }
    buffer_printf(out, "%s", listed ? "\n" : "");
}

static int highest_first(const void *left, const void *right)
{
    const struct named_range *a = left, *b = right;
    int order = compare_u64(b->peak_allocated, a->peak_allocated);
    return order ? order : strcmp(a->name, b->name);
}

void text_ranges(struct buffer *out, const struct annotations *annotations, enum loss loss)
{
    VEC(struct named_range) ranges = {0};
    vec_each (range, &annotations->names)
        *vec_push(&ranges) = *range;
    vec_sort(&ranges, highest_first);
    if (ranges.count)
        buffer_printf(out, "\nRANGES%s\n%12s  %8s  %s\n",
                      loss_may_hide_peak(loss) ? ": each peaked at least this high" : "", "peak",
                      "times", "name");
    for (size_t i = 0; i < ranges.count && i < RANGES_SHOWN; i++)
        buffer_printf(out, "%12s  %8" PRIu64 "  %s\n", SIZE(ranges.items[i].peak_allocated),
                      ranges.items[i].times, ranges.items[i].name);
    if (ranges.count > RANGES_SHOWN)
        buffer_printf(out, "%24s%zu more\n", "", ranges.count - RANGES_SHOWN);
    vec_free(&ranges);
}
