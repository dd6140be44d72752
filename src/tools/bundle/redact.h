/* Redacts events and checkpoints. Only what is listed here passes, so an event, a payload or a
 * note from a later cutrace is dropped. */
#pragma once

#include "core/model/model.h"
#include "tools/bundle/scrub.h"

/* For one trace. */
struct redactor {
    struct scrubber *scrubber;
    struct buffer payload;
    struct catalog *copy; /* the one that is being made */
};

/* Returns false if the event is to be dropped. A new payload lasts until the next call. */
bool redact_event(struct redactor *redactor, struct event *event, const uint8_t **payload);
/* Redacts a model's own texts, and gives it `copy`, which becomes a redacted copy of its catalog.
 * The caller frees both catalogs. */
void redact_model(struct redactor *redactor, struct model *model, struct catalog *copy);
