/* What a trace defines: the frames, stacks and labels that its events name by id, and facts about
 * the process and its GPUs. */
#pragma once

#include "base/hash.h"
#include "core/stacks/frame.h"
#include "trace/event.h"
#include "trace/label.h"

/* Native frames, then Python frames, each innermost first. A link is a frame's id times two,
 * plus one if it is a Python frame that native code called. */
struct stack {
    uint32_t *links; /* NULL until the stack is defined */
    uint16_t native_count, count;
    uint8_t flags; /* of enum stack_flag */
    /* Another thread's stack: the call to backward(), unless a flag says otherwise. */
    uint32_t caller;
};

/* How much of a chain of callers is read: enough for a backward pass that waits for a worker. */
enum { MAX_CHAINED_STACKS = 3 };

static inline bool stack_is_backward(const struct stack *stack)
{
    return stack->flags & STACK_BACKWARD || (stack->caller && !(stack->flags & STACK_AWAITED));
}

struct note {
    char *key, *value;
};

struct device_facts {
    char *name, *uuid; /* NULL if unknown */
    uint64_t capacity;
    uint64_t traits;        /* of enum device_trait */
    uint64_t address_limit; /* the process's RLIMIT_AS; 0 if it has none */
};

struct label_extent {
    uint32_t offset, size;
};

/* Has the lines of one source file. */
struct code_finder {
    const char *(*find)(struct code_finder *finder, uint64_t line);
};

struct catalog {
    VEC(struct frame) frames;
    VEC(struct stack) stacks;
    VEC(struct note) notes;
    /* A cell's number changes when it is run again, so all frames in its file share one. */
    VEC(uint32_t *) cells;
    struct hash_table cells_by_file;
    /* A run with varying shapes has very many labels, so they share one buffer. */
    VEC(struct label_extent) labels;
    struct buffer label_bytes;
    struct device_facts devices[MAX_DEVICES];
    /* By hash_text(0, path). They are not owned, and only the CLI's reports add any. */
    struct hash_table code_finders;
};

/* Which definitions a reader already has. */
struct catalog_progress {
    VEC(bool) frames, stacks, labels;
};

/* Takes in a definition event; repeating one is harmless. */
void catalog_apply(struct catalog *catalog, const struct event *event, const uint8_t *payload);
/* Names a native frame as an EVENT_SYMBOL would have. */
void catalog_name_late(struct catalog *catalog, uint32_t id, const char *name);
/* Copies the names, which may be the frame's own. Its origin and its phase stay as they were. */
void catalog_rename_frame(struct catalog *catalog, uint32_t id, const char *function,
                          const char *qualified);
/* Makes a Python frame the user's own, as CUTRACE_OWN_CODE would have. */
void catalog_own_frame(struct catalog *catalog, uint32_t id);
/* Takes the Python frames, or else the native ones, out of every stack. */
void catalog_drop_frames(struct catalog *catalog, bool python);
void catalog_free(struct catalog *catalog);

/* Each returns NULL for what is not defined. */
const struct frame *catalog_frame(const struct catalog *catalog, uint32_t id);
const struct frame *stack_frame(const struct catalog *catalog, const struct stack *stack, size_t i);
const struct stack *catalog_stack(const struct catalog *catalog, uint32_t id);
const char *catalog_note(const struct catalog *catalog, const char *key);
const char *catalog_build_id(const struct catalog *catalog, const char *binary);
/* The text of a Python frame's line: printable, with no indentation, and cut if it is long. NULL
 * unless its file is at hand and unchanged, or if `frame` is NULL. It may read that file. */
const char *catalog_code(const struct catalog *catalog, const struct frame *frame);
/* A label's fields, for label_next; empty if it is not defined. */
struct cursor catalog_label(const struct catalog *catalog, uint32_t id);

/* Whether a native frame of the stack has `text` in its name. */
bool catalog_stack_calls(const struct catalog *catalog, uint32_t id, const char *text);
/* Whether two stacks have the same Python frames and the same caller. */
bool catalog_same_python(const struct catalog *catalog, uint32_t first, uint32_t second);

/* Gives `sink` the events that define things again, except those that `progress` has seen. */
struct catalog_emitter {
    const struct catalog *catalog;
    struct catalog_progress *progress;
    event_sink *sink;
    void *context;
};

/* The notes and the GPUs. */
void catalog_emit_facts(const struct catalog_emitter *emitter);
/* With its frames and its callers. */
void catalog_emit_stack(const struct catalog_emitter *emitter, uint32_t id);
void catalog_emit_all_stacks(const struct catalog_emitter *emitter);
void catalog_emit_label(const struct catalog_emitter *emitter, uint32_t id);
void catalog_progress_free(struct catalog_progress *progress);
