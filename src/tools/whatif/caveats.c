#include "tools/whatif/caveats.h"

#include "base/units.h"
#include "core/pytorch/release.h"

#include <inttypes.h>

__attribute__((format(printf, 2, 3))) static void add(caveat_list *caveats, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    *vec_push(caveats) = memory_format(format, arguments);
    va_end(arguments);
}

static void add_for_start(caveat_list *caveats, const struct script *script)
{
    static const char replays[] = "Replays start there, some with the live blocks as scattered as "
                                  "they were, and some with them packed afresh.";
    if (script->is_shortened)
        add(caveats, "The run is long, so it is read only from %s s on. %s",
            SECONDS(script->start_time), replays);
    else if (script->is_snapshot)
        add(caveats, "The snapshot's history begins with memory in use. %s", replays);
    else
        add(caveats, "The trace holds events only from %s s on. %s", SECONDS(script->start_time),
            replays);
}

static void add_for_script(caveat_list *caveats, const struct script *script)
{
    if (script->is_wrapped)
        add_for_start(caveats, script);
    if (script->is_snapshot)
        add(caveats,
            "A snapshot does not give the GPU's capacity, so each capacity here is only the room "
            "for PyTorch's allocator, starting from %s. Add the context and all else.",
            script->failure ? "what it had and what was free at the failure" : "its peak");
    else if (!script->has_readings)
        add(caveats,
            "The trace holds no reading of free memory, so the context and other processes "
            "may have taken anything up to what the job left.");
    if (script->failure && script->failed_requests.count > 1)
        add(caveats, "The trace does not name the failed request's stream, so the replays try %zu.",
            script->failed_requests.count);
    if (script->attempts)
        add(caveats,
            "The job went on after %" PRIu64 " earlier failed request%s. Where one would now "
            "succeed, the job may do things that this trace does not show.",
            script->attempts, plural(script->attempts));
    if (script->private_peak)
        add(caveats, "The private pools of CUDA graphs, up to %s, are kept as recorded.",
            SIZE(script->private_peak));
    if (script->cap_most != NO_LIMIT)
        add(caveats,
            "The job set a memory fraction itself, which allowed between %s and %s. It stays "
            "unless the settings give another; to change it, change that call.",
            SIZE(script->cap_least), SIZE(script->cap_most));
}

static void add_for_release(caveat_list *caveats, const struct catalog *catalog, bool has_fraction)
{
    unsigned release = release_of(catalog);
    if (release == RELEASE_UNKNOWN)
        add(caveats, "The trace does not give PyTorch's release, which may lack some settings.");
    else if (release > RELEASE_NEWEST_CHECKED)
        add(caveats,
            "PyTorch %s is newer than the rules of the replay. They hold for the recorded "
            "settings, but other settings may have changed.",
            release_name(catalog));
    else if (release < RELEASE(2, 10) && has_fraction)
        add(caveats,
            "PyTorch %s takes a fraction only from "
            "torch.cuda.set_per_process_memory_fraction().",
            release_name(catalog));
}

void caveats_gather(caveat_list *caveats, const struct script *script, const struct trace *trace,
                    bool went_on, const question_list *questions)
{
    bool has_fraction = false, has_capacity = false;
    vec_each (question, questions) {
        has_fraction |= question->conf.fraction > 0;
        has_capacity |= question->capacity != script->capacity;
    }
    add(caveats, "Nothing is known past %s: the job may need more later.",
        script->failure ? "the failed request" : "the end of the trace");
    if (went_on)
        add(caveats, "The job went on after that request, but what it did then is not replayed: "
                     "with the memory, it might have gone another way.");
    if (script_is_playable(script)) {
        add_for_script(caveats, script);
        add_for_release(caveats, &trace->catalog, has_fraction);
    }
    if (script_is_playable(script) && has_capacity && !script->is_snapshot)
        add(caveats, "At another capacity, the context, other libraries and other processes are "
                     "taken to need what they did here.");
    if (coverage_has(&trace->model.coverage, TROUBLE_SIMULATED))
        add(caveats, "This ran on the simulated device, not on a GPU.");
}

void caveats_free(caveat_list *caveats)
{
    vec_each (caveat, caveats)
        free(*caveat);
    vec_free(caveats);
}
