/* What a job asked of one device's allocator, in a form that can be played again. */
#pragma once

#include "core/model/profile.h"
#include "tools/input/trace.h"
#include "tools/whatif/initial_state.h"
#include "tools/whatif/size_guess.h"

enum move_kind {
    MOVE_TAKE,      /* operand: a request */
    MOVE_ATTEMPT,   /* the same, but it failed and the job went on */
    MOVE_DEFER,     /* a free that waits on other streams */
    MOVE_GIVE_BACK, /* a free, or the end of its wait */
    MOVE_FLUSH,     /* operand: an amount, what the next request would have reserved without it */
    MOVE_OTHER,     /* operand: an amount, all that other libraries now hold */
    MOVE_PRIVATE,   /* operand: an amount, all that the pools of CUDA graphs now hold */
    MOVE_STRETCH,   /* operand: the stretch that begins */
};

struct move {
    uint32_t kind : 4, slot : 28;
    uint32_t operand;
};

/* Between two readings of the device's free memory, what no traced call accounts for: the context,
 * modules and other processes. */
struct stretch {
    uint64_t least, most;
};

enum { MOVES_PER_TIME = 64, USUAL_EFFORT = 4000000 };

/* A margin is the bytes to spare, or below 0 those that are lacking. */
#define MARGIN_UNKNOWN INT64_MIN

enum goal {
    GOAL_END,     /* there was no OOM */
    GOAL_TENSOR,  /* PyTorch's request failed */
    GOAL_LIBRARY, /* somebody else's did */
};

struct script {
    uint16_t device;
    bool is_snapshot;  /* its capacities are only the room that PyTorch's allocator has */
    bool has_requests; /* the sizes asked for, and not only the blocks */
    bool ties_by_age;
    bool lacks_end; /* it has no failure to aim for, and the run may have gone on past it */
    uint64_t capacity;
    struct conf conf;       /* as recorded */
    VEC(enum tie) ties;     /* the rules that the trace leaves possible */
    struct buffer obstacle; /* why it cannot be replayed, if it cannot */

    uint64_t first_event; /* it leaves out this many of the run's, whatever the ring holds */
    bool is_wrapped;      /* it does not start with the run */
    bool is_shortened;    /* nor with the ring */
    bool has_readings;
    uint32_t slot_count;
    uint64_t start_time, end_time;
    uint64_t lost_excess; /* how much higher than since then its tensors peaked before the start */
    struct opening opening;

    struct requests requests;
    struct habits habits;
    VEC(struct move) moves;
    VEC(uint64_t) amounts, times;
    VEC(struct stretch) stretches;
    uint64_t effort; /* the moves that the trials of one question may take together */
    uint64_t allocations, attempts, private_peak;

    enum goal goal;
    const struct failure *failure; /* the trace's */
    VEC(uint32_t) failed_requests; /* one for each stream that it may have been on */
    int64_t margin;                /* as recorded */
    /* The bounds of a memory fraction that the program set itself; NO_LIMIT if none shows. */
    uint64_t cap_least, cap_most;
};

/* Covers the last OOM and its device, or else the whole run on the fullest device. It replays the
 * recorded settings on the way, and any block that lands elsewhere than it did is an obstacle.
 * Of a longer run it takes about the last `most_events`. */
void script_read(struct script *script, struct trace *trace, uint64_t most_events);
void script_free(struct script *script);

static inline bool script_is_playable(const struct script *script)
{
    return !script->obstacle.count;
}
