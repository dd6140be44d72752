/* Reads a trace file into a model. Whatever is intact is read, and `damage` says what is not. */
#pragma once

#include "core/analysis/history.h"
#include "tools/input/input.h"

#define END_OF_TRACE UINT64_MAX

struct trace {
    struct reader reader;
    struct catalog catalog;
    struct model model; /* as the trace ends */
    enum ending ending;
    const char *damage;          /* NULL, or what is missing */
    uint64_t neighbours_kill_ns; /* its member's, if the loader knows that */
};

/* Returns NULL, or why the file cannot be read. Close it either way. With `history`, reads all
 * that the ring holds into it; otherwise starts at the last checkpoint. */
const char *trace_load(struct trace *trace, const char *path, struct history *history);
void trace_close(struct trace *trace);

/* The model after the last whole chunk that was read. The tail's events are no part of it, because
 * they will come again in the next chunk. */
struct bookmark {
    struct buffer checkpoint;
    uint64_t chunk; /* its header's checksum, which no chunk of another trace shares */
};

/* Gives what trace_load would, at the cost of the new events only, and moves the bookmark on. It is
 * for a live process, so one that this machine cannot see is taken to be running. It does not
 * search earlier epochs for the stacks and labels of the tail. */
const char *trace_load_from(struct trace *trace, const char *path, struct bookmark *bookmark);
void bookmark_free(struct bookmark *bookmark);

/* From now on trace_load gives each trace to `namer`, which returns whether it named any frame. */
void trace_name_frames_with(bool (*namer)(struct trace *trace));

enum loss trace_loss(const struct trace *trace);
/* A trace that is cut short loses its last events, and so its OOM, but its header still has it.
 * Returns the header's summary in that case, or else NULL. */
const struct summary *lost_failure(const struct trace *trace);
/* How many failures there were, by the header if it has more. */
uint64_t failures_with_lost(const struct trace *trace);
/* The trace's row in a job's table. The site of a lost failure is left out unless `with_site`. The
 * caller frees `failure_site`. */
struct summary summary_with_lost_failure(const struct trace *trace, bool with_site);

/* The earliest moment that can be rebuilt. */
uint64_t trace_earliest(const struct trace *trace);
/* Builds `model`, which shares the trace's catalog, as it was at `time`; false if that moment is
 * no longer in the ring. Free the model either way. */
bool trace_rewind(struct trace *trace, struct model *model, uint64_t time);

/* Watches a model being built. */
struct follower {
    void (*resume)(void *context); /* the model has been replaced by a checkpoint's */
    void (*see)(void *context, const struct event *event); /* the model has taken this in */
    void *context;
    /* May be NULL. The model is about to take in `event`, or with NULL to be replaced. */
    void (*prepare)(void *context, const struct event *event);
    /* May be NULL. How many of the next `count` events need neither `prepare` nor `see`. The model
     * takes those in much sooner. */
    size_t (*skip)(void *context, const struct event *events, size_t count);
    uint64_t from; /* unless 0, it starts at the last checkpoint up to this time, if there is one */
};

/* Builds `model` up to `until`: from the earliest moment in the ring, or with no follower from the
 * last checkpoint before then. Free it afterwards. */
void trace_follow(struct trace *trace, struct model *model, uint64_t until,
                  const struct follower *follower);

/* Builds `model` as it was after the first `count` chunks, at least one. Returns false if events
 * are missing from it. Free it either way. */
bool trace_read_chunks(struct trace *trace, struct model *model, size_t count);
/* Gives `sink` the events after the last chunk, as a batch would hold them. */
void trace_read_tail(struct trace *trace, event_sink *sink, void *context);
/* The trace's `damage`, as struct packing has it. */
uint64_t trace_damage_number(const struct trace *trace);

/* How a process ended, as far as its header and this machine can tell. */
enum ending ending_of(const struct reader *reader);
const char *ending_name(enum ending ending);
