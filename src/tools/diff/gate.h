/* The outcome of comparing two jobs: the largest growth, the warnings and notes about it, and the
 * answer to --max-growth, which is called the gate. */
#pragma once

#include "tools/diff/process.h"

/* In rising order of precedence. */
enum gate_result { GATE_PASS, GATE_UNDECIDED, GATE_OVER, GATE_OUT_OF_MEMORY };

/* Something that the reader must know, said once for all the processes that it holds for. */
struct caveat {
    struct text text;
    bool is_warning; /* it bears on the peaks themselves; otherwise it is a note */
    const struct member *first, *last; /* NULL if it is about the jobs as a whole */
    size_t processes;
};

struct gate {
    uint64_t limit;   /* UNKNOWN if there is no gate */
    bool as_recorded; /* the gate takes the peaks as they are, whatever the caveats */
    bool names_processes;

    enum gate_result result;
    bool has_growth;
    int64_t growth;         /* the largest of any GPU's */
    bool may_be_low[SIDES]; /* some peak of that side */
    VEC(struct caveat) caveats;
    struct hash_table positions; /* by a caveat's text: its index plus one */
};

void gate_add(struct gate *gate, const struct process_change *change);
/* Adds a caveat about `member`, or with NULL about the jobs as a whole. A warning about the jobs
 * leaves the gate undecided. The format is text_add's. */
PRINTF(4)
void gate_note(struct gate *gate, bool is_warning, const struct member *member, const char *format,
               ...);
void gate_finish(struct gate *gate);
void gate_free(struct gate *gate);

void append_caveat(struct text *out, const struct gate *gate, const struct caveat *caveat);

/* How a recorded peak stands to the one that the run would have reached. */
enum bound { BOUND_EXACT, BOUND_LOWER, BOUND_NONE };

enum bound peak_bound(const struct trace *trace);
