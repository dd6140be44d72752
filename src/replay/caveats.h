/* What a replay cannot know, in sentences. */
#pragma once

#include "replay/verdict.h"

typedef VEC(char *) caveat_list;

void caveats_gather(caveat_list *caveats, const struct script *script, const struct trace *trace,
                    const question_list *questions);
void caveats_free(caveat_list *caveats);
