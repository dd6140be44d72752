/* `cutrace whatif`: replays the job's principal process, and prints the answers as text or JSON. */
#pragma once

#include "tools/input/job.h"
#include "tools/whatif/smallest.h"

struct whatif {
    const struct trace *trace;
    const struct request_log *log;
    const struct outlook *outlook;
    VEC(struct answer) answers;
    VEC(struct smallest) smallest;
    text_list notes; /* what the replays cannot know, in sentences */
};

/* `went_on`: the job got past the log's failure. */
void whatif_add_notes(struct whatif *whatif, bool went_on);
void whatif_print_text(const struct whatif *whatif);
void whatif_print_json(const struct whatif *whatif);

struct whatif_options {
    bool json;
    VEC(struct conf) confs;
    uint64_t capacity; /* 0 for the recorded one */
};

/* Returns an exit status. */
int whatif_command(struct job *job, const struct whatif_options *options);
