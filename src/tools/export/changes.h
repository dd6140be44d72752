/* A trace as the comings and goings of its blocks and segments, which every format is made from.
 * One event can do much or nothing: end a context, turn an allocation into a segment, undo a free.
 * So changes come from the model's observer, and not from the events. */
#pragma once

#include "core/model/profile.h"
#include "tools/input/trace.h"

enum change_kind {
    CHANGE_HELD, /* it was there when the window began */
    CHANGE_ALLOC,
    CHANGE_FREE,
    CHANGE_DEFER,    /* a tensor was freed, and waits on other streams */
    CHANGE_REUSABLE, /* that wait is over */
    CHANGE_FAILURE,
};

/* What an export adds to a block for as long as it lives. */
struct tag {
    uint64_t id; /* from 1; 0 for a block that the ring folded into its site's total */
    uint64_t stream;
    bool is_hidden; /* PyTorch's own, on its way to being a segment */
};

struct change {
    enum change_kind kind;
    uint64_t time;
    uint32_t thread;
    struct block block; /* of a failure: the device, the stack and the request */
    struct tag tag;
    struct totals totals; /* of the device, after the event */
    uint64_t free;        /* at a failure */
};

/* In microseconds, with both ends included. */
struct window {
    uint64_t from, to;
};

/* A block that the event in hand has added or removed. */
struct notice {
    struct block block;
    size_t order;
    unsigned rank; /* its place among the changes of one event */
    bool is_added;
};

struct changes {
    struct trace *trace;
    struct model model;

    /* The caller sets these. All but `take` may be NULL. */
    void (*take)(struct changes *changes, const struct change *change);
    void (*begin)(struct changes *changes);                          /* before the first change */
    void (*see)(struct changes *changes, const struct event *event); /* after its changes */
    void (*end)(struct changes *changes);                            /* after the last change */
    void *context;

    struct window window;
    bool has_begun, is_opening, is_quiet, was_folded;
    uint32_t thread;
    uint64_t last_id;
    struct observer observer;
    struct ordmap tags[COUNTED_TABLES]; /* by address */
    uint64_t hidden_bytes[MAX_DEVICES];
    VEC(struct notice) notices;
    VEC(struct change) failures; /* that the event in hand has made final */
    VEC(uint64_t) sent_open;     /* the times of failures that were sent before they were final */
};

void changes_follow(struct changes *changes, struct trace *trace, struct window window);
/* Of a block of the model's. */
struct tag changes_tag(const struct changes *changes, const struct block *block);

/* A device's totals now, with PyTorch's memory never counted as anyone else's. */
struct totals changes_totals(const struct changes *changes, uint16_t device);

/* Whether it has a place in the address space, and not only a key. */
static inline bool has_address(const struct block *block)
{
    return block->role != ROLE_HANDLE && !(block->flags & (BLOCK_OPAQUE | BLOCK_FOLDED));
}
