#include "tools/html/track.h"

#include "tools/output/json_values.h"

enum { BANDS = 10 };

struct row *track_add(struct track *track, uint64_t time, struct totals totals)
{
    struct row row = {time, track->rows.count, totals, UNKNOWN, UNKNOWN, track->changes.count, 0};
    *vec_push(&track->rows) = row;
    return &track->rows.items[row.order];
}

static inline void tally(struct track *track, uint32_t line, uint64_t size)
{
    struct line_tally *bytes = vec_reach(&track->lines, line);
    if (!bytes->now && !bytes->last && size)
        *vec_push(&track->holders) = line;
    bytes->now += size;
}

static void write_changes(struct track *track)
{
    size_t kept = 0;
    vec_each (line, &track->holders) {
        struct line_tally *bytes = &track->lines.items[*line];
        if (bytes->now != bytes->last) {
            buffer_varint(&track->changes, *line);
            buffer_varint(&track->changes, bytes->now);
        }
        *bytes = (struct line_tally){0, bytes->now, max_u64(bytes->peak, bytes->now)};
        if (bytes->last)
            track->holders.items[kept++] = *line;
    }
    track->holders.count = kept;
}

void track_share(struct track *track, const block_list *blocks, struct names *names)
{
    struct row *row = &track->rows.items[track->rows.count - 1];
    uint64_t known = 0;
    vec_each (block, blocks) {
        if (block->role == ROLE_PENDING)
            continue;
        tally(track, names_line(names, block->stack), block->size);
        known += block->size;
    }
    if (known < row->totals.allocated) /* PyTorch counts blocks that the trace lost */
        tally(track, 0, row->totals.allocated - known);
    write_changes(track);
    row->changes_end = track->changes.count;
}

static int by_time(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return a->time != b->time ? compare_u64(a->time, b->time) : compare_u64(a->order, b->order);
}

/* Clears the highest peak of any line, and returns that line; UNKNOWN if none is left. */
static uint64_t take_largest_line(struct track *track)
{
    struct line_tally *largest = NULL;
    vec_each (line, &track->lines)
        if (line->peak > (largest ? largest->peak : 0))
            largest = line;
    if (!largest)
        return UNKNOWN;
    largest->peak = 0;
    return (uint64_t)(largest - track->lines.items);
}

/* A line's bytes in each row, while the rows are still in the order that they came. */
static uint64_t *shares_of(const struct track *track, uint64_t line)
{
    uint64_t *shares = memory_zeroed(track->rows.count * sizeof *shares), bytes = 0;
    struct cursor in = cursor_over(track->changes.items, track->changes.count);
    vec_each (row, &track->rows) {
        while (cursor_left(&in) > track->changes.count - row->changes_end) {
            uint64_t changed = cursor_varint(&in), to = cursor_varint(&in);
            bytes = changed == line ? to : bytes;
        }
        shares[row->order] = row->flags & TRACK_COARSE ? 0 : bytes;
    }
    return shares;
}

static json_t *encode_bands(struct track *track, const row_list *sorted, const struct names *names,
                            struct buffer *data)
{
    json_t *bands = json_array();
    for (uint64_t line;
         json_array_size(bands) < BANDS && (line = take_largest_line(track)) != UNKNOWN;) {
        struct column bytes = {0};
        json_t *band = add_object(bands);
        AUTO_FREE uint64_t *shares = shares_of(track, line);
        vec_each (row, sorted)
            column_add(&bytes, shares[row->order]);
        set(band, "line", quantity(line));
        set(band, "name", names_line_text(names, (uint32_t)line));
        set(band, "bytes", column_finish(&bytes, data));
    }
    return bands;
}

static json_t *encode_rows(const row_list *rows, struct buffer *data)
{
    static const char *const fields[] = {"time",   "allocated", "reserved", "stranded", "other",
                                         "asleep", "requested", "moment",   "flags"};
    struct column columns[COUNT_OF(fields)] = {0};
    json_t *object = json_object();
    vec_each (row, rows) {
        const struct totals *totals = &row->totals;
        const uint64_t values[COUNT_OF(fields)] = {
            row->time,      totals->allocated, totals->reserved, totals->stranded, totals->other,
            totals->asleep, row->requested,    row->moment,      row->flags};
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            column_add(&columns[i], values[i]);
    }
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        set(object, fields[i], column_finish(&columns[i], data));
    return object;
}

void track_encode(struct track *track, json_t *object, const struct names *names,
                  struct buffer *data)
{
    AUTO_FREE row_list sorted = {0};
    vec_each (row, &track->rows)
        *vec_push(&sorted) = *row;
    vec_sort(&sorted, by_time);
    set(object, "rows", encode_rows(&sorted, data));
    set(object, "bands", encode_bands(track, &sorted, names, data));
    set(object, "blockHistory", block_history_encode(&track->blocks, data));
    vec_free(&track->rows);
    vec_free(&track->changes);
    vec_free(&track->lines);
    vec_free(&track->holders);
}
