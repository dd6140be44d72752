/* A trace as a series of changes to its blocks and segments, which every format is made from.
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
    bool is_hidden; /* PyTorch's own, which is sent only once it is a segment */
};

struct change {
    enum change_kind kind;
    uint64_t time;
    uint32_t thread;
    struct block block; /* of a failure: the device, the stack, the labels and the request */
    struct tag tag;
    struct totals totals; /* of the device, after the event */
    uint64_t free;        /* at a failure */
};

/* In microseconds, with both ends included. */
struct window {
    uint64_t from, to;
};

/* A block that the current event has added or removed. The observer may not look at the model, so
 * these wait until the event is over. */
struct notice {
    struct block block;
    size_t order;
    unsigned position; /* among the changes of one event */
    bool is_added;
};

struct changes {
    /* The caller sets these, and zeroes the rest. All functions but `take` may be NULL. */
    struct trace *trace;
    struct window window;
    void (*take)(struct changes *changes, const struct change *change);
    void (*begin)(struct changes *changes);                          /* before the first change */
    void (*see)(struct changes *changes, const struct event *event); /* after its changes */
    void (*end)(struct changes *changes);                            /* after the last change */
    void *context;

    struct model model;
    bool has_begun, was_folded;
    bool is_opening; /* it is sending what was held when the window began */
    bool is_quiet;   /* it sends only segments, until the event's end */
    uint32_t thread;
    uint64_t last_id;
    struct observer observer;
    struct ordmap tags[COUNTED_TABLES]; /* by address */
    uint64_t hidden_bytes[MAX_DEVICES];
    VEC(struct notice) notices;
    VEC(struct change) failures; /* that the current event has made final */
    VEC(uint64_t) sent_open;     /* the times of failures that were sent before they were final */
};

/* Reads the window, and passes each change in it to `take`. */
void changes_follow(struct changes *changes);
/* `block` is one of the model's. */
struct tag changes_tag(const struct changes *changes, const struct block *block);

/* A device's totals now, with PyTorch's memory never counted as anyone else's. */
struct totals changes_totals(const struct changes *changes, uint16_t device);

static inline bool ends_with_tensors(const struct trace *trace, uint16_t device)
{
    return trace->model.devices[device] && trace->model.devices[device]->has_tensors;
}

/* Whether it has a place in the address space, and not only a key. */
static inline bool has_address(const struct block *block)
{
    return block->role != ROLE_HANDLE && !(block->flags & (BLOCK_OPAQUE | BLOCK_FOLDED));
}
