/* Records an event from the calling thread, by putting it in the queue. */
#pragma once

#include "trace/event.h"

/* Each returns the queue's position after the event, or 0 if that was dropped. */
uint64_t record(struct event event);
uint64_t record_with(struct event event, const struct buffer *payload);
/* The same with no copy, for an event of a valid device and no payload. */
uint64_t record_in_place(struct event *event);

void record_note(const char *key, const char *value);
void record_trouble(enum trouble trouble);
