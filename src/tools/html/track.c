#include "tools/html/track.h"

#include "tools/output/json_values.h"

struct row *track_add(struct track *track, uint64_t time, struct totals totals)
{
    struct row row = {time, track->rows.count, totals, .requested = UNKNOWN, .moment = UNKNOWN};
    *vec_push(&track->rows) = row;
    return &track->rows.items[row.order];
}

void track_end_row(struct track *track)
{
    stacking_end_row(&track->lines);
    stacking_end_row(&track->modules);
}

static int by_time(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return a->time != b->time ? compare_u64(a->time, b->time) : compare_u64(a->order, b->order);
}

static json_t *add_band(json_t *list, const struct bands *bands, size_t index, const row_list *rows,
                        struct buffer *data)
{
    struct column bytes = {0};
    json_t *band = add_object(list);
    vec_each (row, rows)
        column_add(&bytes, bands->bytes[row->order][index]);
    set(band, "bytes", column_finish(&bytes, data));
    return band;
}

static json_t *encode_lines(struct track *track, const struct names *names, struct buffer *data)
{
    struct bands bands = stacking_finish(&track->lines, track->rows.count);
    json_t *list = json_array();
    for (size_t i = 0; i < bands.count; i++) {
        json_t *band = add_band(list, &bands, i, &track->rows, data);
        set(band, "line", quantity(bands.keys[i]));
        set(band, "name", names_line_text(names, bands.keys[i]));
    }
    free(bands.bytes);
    return list;
}

static json_t *encode_modules(struct track *track, const struct names *names, struct buffer *data)
{
    struct bands bands = stacking_finish(&track->modules, track->rows.count);
    json_t *list = json_array();
    for (size_t i = 0; i < bands.count; i++)
        module_part_describe(add_band(list, &bands, i, &track->rows, data), &names->parts,
                             names->catalog, &names->labels, bands.keys[i], data);
    if (bands.has_others) {
        json_t *band = add_band(list, &bands, BANDS, &track->rows, data);
        set(band, "name", json_string("other modules"));
        set(band, "isOthers", json_true());
    }
    free(bands.bytes);
    return list;
}

static json_t *encode_uses(const row_list *rows, struct buffer *data)
{
    json_t *list = json_array();
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct column bytes = {0};
        bool is_present = false;
        vec_each (row, rows)
            is_present |= row->kinds[kind] != 0;
        if (!is_present)
            continue;
        vec_each (row, rows)
            column_add(&bytes, row->kinds[kind]);
        json_t *band = add_object(list);
        set(band, "kind", quantity(kind));
        set(band, "name", json_string(kind_rows[kind].words));
        set(band, "bytes", column_finish(&bytes, data));
    }
    return list;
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
    json_t *stackings = json_object();
    vec_sort(&track->rows, by_time);
    set(stackings, "use", encode_uses(&track->rows, data));
    set(stackings, "module", encode_modules(track, names, data));
    set(stackings, "site", encode_lines(track, names, data));
    set(object, "rows", encode_rows(&track->rows, data));
    set(object, "stackings", stackings);
    set(object, "blockHistory", block_history_encode(&track->blocks, data));
    vec_free(&track->rows);
}
