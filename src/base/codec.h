/* Serialization in both directions, so that a record's layout is written down once. With `out` set,
 * each call appends its field to it; otherwise it fills the field from `in`. */
#pragma once

#include "base/bytes.h"

struct codec {
    struct buffer *out;
    struct cursor in;
    const uint64_t *extra_counts; /* for codec_extra, by kind of record */
};

static inline uint64_t codec_value(struct codec *codec, uint64_t value)
{
    if (!codec->out)
        return cursor_varint(&codec->in);
    buffer_varint(codec->out, value);
    return value;
}

/* Ends a record, and returns a codec for the numbers that were added to its kind after the first
 * format. A reader thus skips those that it does not know, and gets 0 for missing ones. */
static inline struct codec codec_extra(struct codec *codec, size_t kind)
{
    struct codec extra = *codec;
    for (uint64_t left = codec->extra_counts[kind]; left && codec->in.at != codec->in.end; left--)
        cursor_varint(&codec->in);
    extra.in.end = codec->in.at;
    return extra;
}

/* Any unsigned field, as a varint. */
#define codec_field(codec, field) ((field) = (__typeof__(field))codec_value(codec, field))

/* A field that may be UNKNOWN, which is stored as 0. */
static inline void codec_optional(struct codec *codec, uint64_t *field)
{
    *field = codec_value(codec, *field + 1) - 1;
}

static inline void codec_delta(struct codec *codec, uint64_t *field, uint64_t base)
{
    *field = base + unzigzag(codec_value(codec, zigzag(*field - base)));
}

static inline void codec_text(struct codec *codec, char **field)
{
    if (codec->out) {
        buffer_text(codec->out, *field);
    } else {
        free(*field);
        *field = cursor_text(&codec->in);
    }
}

/* A count of items that each take `least_bytes` or more, so bad input cannot inflate it. */
static inline size_t codec_count(struct codec *codec, size_t count, size_t least_bytes)
{
    count = codec_value(codec, count);
    if (!codec->out && count > cursor_left(&codec->in) / least_bytes) {
        cursor_take(&codec->in, UINT64_MAX);
        return 0;
    }
    return count;
}

/* Codes an array's length; reading sizes the array with zeroed items. */
#define codec_length(codec, vec, least_bytes)                                \
    do {                                                                     \
        size_t coded_length = codec_count(codec, (vec)->count, least_bytes); \
        if (coded_length)                                                    \
            (void)vec_reach(vec, coded_length - 1);                          \
    } while (0)
