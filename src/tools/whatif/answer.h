/* Answers "would the job fit with these settings on this GPU?" from many replays. The answer is yes
 * or no only if nearly all of them agree, and nothing that they leave out could overturn it. */
#pragma once

#include "tools/whatif/inquiry.h"

enum fit {
    FIT_UNCERTAIN,
    FIT_YES,
    FIT_NO,
    FIT_FURTHER,     /* it gets past the failed request, and more is to come */
    FIT_NO_CAPACITY, /* there is none to go by, so the answer is its `peak` */
};

struct answer {
    struct question question;
    enum fit fit;
    int64_t margin;     /* over the whole trace and the rest of its step; or MARGIN_UNKNOWN */
    bool may_lack_more; /* than a margin below 0 says */
    uint64_t left;      /* what could be reserved just after the failed request; or UNKNOWN */
    struct bounds peak; /* reserved, among the replays of a run with no failure; or 0 */
    bool is_advised;    /* it is worth acting on after the OOM */
    struct text reason;
};

typedef VEC(struct question) question_list;

/* Free the reason. */
struct answer answer_question(struct inquiry *inquiry, struct question question);
/* The recorded settings, then those that people try. */
void usual_questions(question_list *questions, const struct request_log *log, uint64_t capacity);
/* Whether a replay that got through leaves room for the rest of a step like the earlier ones. */
bool leaves_room_for_rest(const struct inquiry *inquiry, const struct conf *conf,
                          const struct outcome *outcome);
