/* Sizes, durations and dates as people type and read them. Independent of the locale. */
#pragma once

#include "base/memory.h"

struct short_text {
    char text[32];
};

/* Formats as printf does, and cuts off what does not fit. */
PRINTF(1) struct short_text format_short(const char *format, ...);

/* Accepts 64M, 64MiB, "64 mb", 0.5G and plain bytes. Every unit is a power of 1024. */
bool parse_size(const char *text, uint64_t *bytes);
/* Accepts seconds, such as 12, 0.25 or 90s, and the units us, ms, min and h. */
bool parse_duration(const char *text, uint64_t *microseconds);

/* "4.64 GiB", or "unknown". */
struct short_text format_size(uint64_t bytes);
struct short_text format_signed_size(int64_t bytes);
/* "12 ms", "3.4 s", "5 min", "2.1 h". */
struct short_text format_duration(uint64_t microseconds);
/* "12.000345": every digit, as --at takes it. */
struct short_text format_seconds(uint64_t microseconds);
/* "2026-03-09 14:05:59 UTC". It reads no zone and takes no lock, as gmtime_r may. */
struct short_text format_date(uint64_t unix_ns);

#define SIZE(bytes) (format_size(bytes).text)
#define DURATION(microseconds) (format_duration(microseconds).text)
#define SECONDS(microseconds) (format_seconds(microseconds).text)

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
