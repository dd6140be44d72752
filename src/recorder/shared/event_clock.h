/* The monotonic clock for a stream of events. Reading it would be a tenth of what an event costs,
 * so between readings 100 to 300 us apart the processor's counter stands in for it. A counter
 * that jumps or drifts can put a time off by no more than that. Callers serialize. */
#pragma once

#include "base/wakeup.h"
#include "recorder/loader/arch.h"

struct event_clock {
    uint64_t first_ticks, first_ns;
    uint64_t read_ticks, read_ns;
    uint64_t rate; /* nanoseconds in TRUSTED_TICKS; 0 until it is known */
    uint64_t latest_ns;
};

static inline uint64_t event_clock_now(struct event_clock *clock)
{
    enum { TRUSTED_TICKS = 1 << 18, READING_TICKS = 1024 };
    uint64_t ticks = arch_ticks(), since = ticks - clock->read_ticks, now;
    if (since < TRUSTED_TICKS && clock->rate) {
        now = clock->read_ns + since * clock->rate / TRUSTED_TICKS;
    } else {
        now = clock->read_ns = now_ns();
        bool was_interrupted = arch_ticks() - ticks > READING_TICKS;
        clock->read_ticks = was_interrupted ? 0 : ticks;
        uint64_t spans = (ticks - clock->first_ticks) / TRUSTED_TICKS;
        if (!was_interrupted && (!clock->first_ns || now - clock->first_ns > MILLISECONDS(1000))) {
            clock->rate = clock->first_ns && spans ? (now - clock->first_ns) / spans : 0;
            clock->rate = clock->rate <= 2 * TRUSTED_TICKS ? clock->rate : 0; /* under 0.5 GHz */
            clock->first_ticks = ticks;
            clock->first_ns = now;
        }
    }
    return clock->latest_ns = now > clock->latest_ns ? now : clock->latest_ns;
}
