/* Events in, state out. The recorder and the CLI run this same code, so the report at an OOM and
 * the one rebuilt from the trace agree. No I/O and no locks: one thread owns a model. */
#pragma once

#include "core/model/state.h"

void model_init(struct model *model, struct catalog *catalog);
/* The only way in for an event. */
void model_apply(struct model *model, const struct event *event, const uint8_t *payload);
/* The same for each of `count` events, only quicker. */
void model_apply_all(struct model *model, const struct event *events,
                     const uint8_t *const *payloads, size_t count);
/* Copies into a free event what the model knows of its block, for readers that start from a
 * folded checkpoint. Call it before model_apply. */
void model_describe_free(const struct model *model, struct event *event);
void model_free(struct model *model);

/* `observer` must outlive the model's last event. */
void model_observe(struct model *model, const struct observer *observer);
/* Gives `notice` each block that an observer would have heard of, and not yet seen removed. */
void model_announce(const struct model *model, block_notice *notice, void *context);

/* Takes over a model that was read from a checkpoint. The observer stays, and hears that every old
 * block is removed and every new one added. */
void model_replace(struct model *model, const struct model *restored);
/* Takes over a model that began with the state that this one ends in. The catalog stays, and the
 * timeline covers both. */
void model_continue_as(struct model *model, struct model *later);
/* Lets time pass with no event. */
void model_wait_until(struct model *model, uint64_t time);
/* The reader found this much missing. */
void model_note_damage(struct model *model, enum loss loss);
/* Infers no more steps, which makes reading quicker and leaves the model without causes. */
void model_skip_steps(struct model *model);
/* Forgets how it got here, for a state that was built by events that never happened that way. */
void model_start_here(struct model *model);
