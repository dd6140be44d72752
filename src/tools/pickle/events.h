/* A snapshot's past, as the events that the recorder would have seen. */
#pragma once

#include "core/checkpoint/chunker.h"
#include "tools/pickle/history.h"

/* An event_sink for an chunker, which flushes it as it fills. */
bool chunker_take(void *chunker, const struct event *event, const uint8_t *payload);

/* Whether the events can say what each block asked for. An OOM's entry is rounded already. */
static inline bool tells_requests(const struct dump *dump)
{
    static const uint64_t none[ROUNDING_RANGES];
    return !dump->rules.sizes_are_whole && !memcmp(dump->rules.divisions, none, sizeof none);
}

/* Adds the moves from `first` up to `end`. */
void retell(struct chunker *chunker, const struct dump *dump, const struct past *past, size_t first,
            size_t end);
