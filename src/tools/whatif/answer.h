/* Answers "would the job fit with these settings on this GPU?" from many replays. The answer is yes
 * or no only if nearly all of them agree, and nothing that they leave out could overturn it. */
#pragma once

#include "tools/replay/replay.h"

enum fit { FIT_UNCERTAIN, FIT_YES, FIT_NO };

struct answer {
    struct question question;
    enum fit fit;
    int64_t margin;  /* the one nearest to 0 among the replays, or MARGIN_UNKNOWN */
    bool is_advised; /* it is worth acting on after the OOM */
    struct text reason;
};

typedef VEC(struct question) question_list;

/* Free the reason. */
struct answer answer_question(const struct request_log *log, struct question question);
/* The recorded settings, then those that people try. */
void usual_questions(question_list *questions, const struct request_log *log, uint64_t capacity);
/* About the least capacity for which the answer under `conf` is that it fits; or UNKNOWN. */
uint64_t smallest_capacity(const struct request_log *log, const struct conf *conf);
bool question_is_as_recorded(const struct request_log *log, const struct question *question);
