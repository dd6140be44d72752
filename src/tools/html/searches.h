/* Each search for holders that was due, and how it went. findings.h has what they found. */
#pragma once

#include "core/model/profile.h"

#include <jansson.h>

struct search {
    uint64_t time;    /* at which it began; for one that never did, when it was due */
    uint64_t failure; /* the time of the OOM that it follows, or UNKNOWN for a dump's */
    enum walk_state state;
};

typedef VEC(struct search) search_list;

/* Notes how the failure's search stands. `failure` may be NULL. */
void searches_note_failure(search_list *searches, const struct failure *failure);
/* Call it after each EVENT_WALK, and with NULL after a checkpoint. */
void searches_see(search_list *searches, const struct model *model, const struct event *event);
/* Frees the list. */
json_t *searches_encode(search_list *searches);
