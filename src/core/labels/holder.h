/* What keeps a tensor alive, as its label gives it, and the words for that. */
#pragma once

#include "core/labels/shape.h"
#include "trace/holder.h"

/* In place of a label, for a tensor that was alive at a walk which found nothing that holds it. */
enum { HOLDER_NOT_FOUND = MAX_DEFINITIONS };

/* Each text is NULL, and each number UNKNOWN, where the label has none. */
struct holder {
    uint64_t kind; /* an enum holder_kind */
    enum holder_role role;
    char *path, *owner, *container;
    uint64_t length, view_bytes;
    struct shape shape;   /* of the view, if there is one; else only its dtype is known */
    bool is_largest_view; /* it stands for a sum whose views differ */
};

struct holder holder_of(const struct catalog *catalog, uint32_t label);
void holder_free(struct holder *holder);
/* The same two facts alone, without allocating. */
uint64_t holder_kind_of(const struct catalog *catalog, uint32_t label);
enum holder_role holder_role_of(const struct catalog *catalog, uint32_t label);

/* As JSON has them; NULL for what is unknown. */
const char *holder_kind_name(uint64_t kind);
const char *walk_state_name(enum walk_state state);
/* Why a walk found only some holders, or why there was none, as a sentence; or NULL. */
const char *walk_shortcoming(enum walk_state state);

/* "held by self.outputs (list of 40), attribute of Net". */
void text_holder(struct text *out, const struct holder *holder);
