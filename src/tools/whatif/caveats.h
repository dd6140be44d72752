/* What a replay cannot know, in sentences. */
#pragma once

#include "tools/whatif/answer.h"

typedef VEC(char *) caveat_list;

/* `went_on`: the job got past the script's failure. */
void caveats_gather(caveat_list *caveats, const struct script *script, const struct trace *trace,
                    bool went_on, const question_list *questions);
void caveats_free(caveat_list *caveats);
