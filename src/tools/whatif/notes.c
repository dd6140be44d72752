/* The notes under the answers: what they rest on, and what a replay cannot know. */
#include "base/units.h"
#include "core/pytorch/release.h"
#include "tools/whatif/whatif.h"

#define NOTE(notes, ...) text_add(text_list_add(notes), __VA_ARGS__)

static void add_for_start(text_list *notes, const struct request_log *log, bool has_start)
{
    static const char replays[] = "Replays start there, some with the live blocks as scattered as "
                                  "they were, and some with them packed afresh.";
    if (log->is_shortened)
        NOTE(notes, "The run is long, so it is read only from {%s s} on. %s%s",
             SECONDS(log->start_time), replays,
             has_start ? " With --conf or --capacity, all of it is read." : "");
    else if (log->is_snapshot)
        NOTE(notes,
             "The snapshot's history begins with memory in use. %s What came before could have "
             "peaked higher, or stranded more under other settings.",
             replays);
    else
        NOTE(notes, "The trace holds events only from {%s s} on. %s", SECONDS(log->start_time),
             replays);
}

static void add_for_log(text_list *notes, const struct request_log *log)
{
    if (!log->allocations && !log->failure)
        NOTE(notes, "The history holds no allocation, so the figures are those of the blocks that "
                    "were live at its start.");
    if (log->is_snapshot)
        NOTE(notes,
             "A snapshot does not give the GPU's capacity, so each capacity here is only the room "
             "for PyTorch's allocator, starting from %s. Add the context and all else.",
             log->failure ? "what it had and what was free at the failure" : "its peak");
    if (log->is_snapshot && !log->failure)
        NOTE(notes, "Other settings' peaks are for a GPU that never fills. A full one makes "
                    "PyTorch empty its "
                    "cache, so the job's own peak may be lower for that reason alone.");
    if (!log->is_snapshot && !log->has_readings)
        NOTE(notes, "The trace holds no reading of free memory, so the context and other processes "
                    "may have taken anything up to what the job left.");
    if (log->failure && log->failed_requests.count > 1)
        NOTE(notes, "The trace does not name the failed request's stream, so the replays try %zu.",
             log->failed_requests.count);
    if (log->caught_ooms)
        NOTE(notes,
             "The job went on after %" PRIu64 " earlier failed request%s. Where one would now "
             "succeed, the job may do things that this trace does not show.",
             log->caught_ooms, plural(log->caught_ooms));
    if (log->private_peak)
        NOTE(notes, "The private pools of CUDA graphs, up to {%s}, are kept as recorded.",
             SIZE(log->private_peak));
    if (log->cap.most != NO_LIMIT)
        NOTE(notes,
             "The job set a memory fraction itself, which allowed between {%s} and {%s}. It stays "
             "unless the settings give another; to change it, change that call.",
             SIZE(log->cap.least), SIZE(log->cap.most));
}

static void add_for_release(text_list *notes, const struct catalog *catalog, bool has_fraction)
{
    unsigned release = release_of(catalog);
    if (release == RELEASE_UNKNOWN)
        NOTE(notes, "The trace does not give PyTorch's release, which may lack some settings.");
    else if (release > RELEASE_NEWEST_CHECKED)
        NOTE(notes,
             "PyTorch %s is newer than the rules of the replay. They hold for the recorded "
             "settings, but other settings may have changed.",
             release_name(catalog));
    else if (release < RELEASE(2, 10) && has_fraction)
        NOTE(notes,
             "PyTorch %s takes a fraction only from "
             "torch.cuda.set_per_process_memory_fraction().",
             release_name(catalog));
}

void whatif_add_notes(struct whatif *whatif, bool went_on)
{
    const struct request_log *log = whatif->log;
    text_list *notes = &whatif->notes;
    bool has_fraction = false, has_capacity = false;
    vec_each (answer, &whatif->answers) {
        has_fraction |= answer->question.conf.fraction > 0;
        has_capacity |= answer->question.capacity != log->capacity;
    }
    bool is_cut_short = false;
    vec_each (smallest, &whatif->smallest)
        is_cut_short |= smallest->is_cut_short;
    if (is_cut_short)
        NOTE(notes, "The search for the smallest GPU would take too long on this trace; --capacity "
                    "tries any one.");
    if (whatif->outlook->to_come)
        NOTE(notes, "No setting or GPU can be shown to fit, since %s.", whatif->outlook->to_come);
    else
        NOTE(notes, "Nothing is known past %s: the job may need more later.",
             whatif->outlook->has_like_step ? "the step that failed"
             : log->failure                 ? "the failed request"
                                            : "the end of the trace");
    if (went_on)
        NOTE(notes, "The job went on after that request, but what it did then is not replayed: "
                    "with the memory, it might have gone another way.");
    if (request_log_is_usable(log)) {
        if (log->is_wrapped)
            add_for_start(notes, log, !trace_earliest(whatif->trace));
        add_for_log(notes, log);
        add_for_release(notes, log->catalog, has_fraction);
        if (has_capacity && !log->is_snapshot)
            NOTE(notes, "At another capacity, the context, other libraries and other processes are "
                        "taken to need what they did here.");
    }
    if (coverage_has(&whatif->trace->model.coverage, TROUBLE_SIMULATED))
        NOTE(notes, "This ran on the simulated device, not on a GPU.");
}
