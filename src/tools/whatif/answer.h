/* Answers from several trials. One is definite only if nearly all agree. */
#pragma once

#include "tools/whatif/replay.h"

enum answer { ANSWER_UNCERTAIN, ANSWER_FITS, ANSWER_DOES_NOT_FIT };

struct verdict {
    struct question question;
    enum answer answer;
    int64_t margin; /* the one nearest to 0 among the trials, or MARGIN_UNKNOWN */
    bool is_advised;
    struct buffer reason;
};

typedef VEC(struct question) question_list;

/* Free the reason. */
struct verdict verdict_reach(const struct script *script, const struct catalog *catalog,
                             struct question question);
/* The recorded settings, then those that people try. */
void verdict_usual_questions(question_list *questions, const struct script *script,
                             const struct catalog *catalog, uint64_t capacity);
/* About the least capacity for which the answer under `conf` is that it fits; or UNKNOWN. */
uint64_t verdict_smallest_capacity(const struct script *script, const struct catalog *catalog,
                                   const struct conf *conf);
bool question_is_as_recorded(const struct script *script, const struct question *question);
