#include "recorder/python/lines.h"

static int signed_byte(uint8_t byte)
{
    return byte < 128 ? byte : byte - 256;
}

/* Up to 3.9: pairs of a step in the offset and a signed step in the line. */
uint32_t python_line_from_steps(struct cursor table, int64_t line, uint64_t offset)
{
    for (uint64_t start = 0; cursor_left(&table) >= 2; table.at += 2) {
        start += table.at[0];
        if (start > offset)
            break;
        line += signed_byte(table.at[1]);
    }
    return (uint32_t)line;
}

/* 3.10: pairs of a range's length and a signed step in the line (Objects/lnotab_notes.txt). */
uint32_t python_line_from_ranges(struct cursor table, int64_t line, uint64_t offset)
{
    enum { NO_LINE = -128 };
    for (uint64_t end = 0; cursor_left(&table) >= 2; table.at += 2) {
        int step = signed_byte(table.at[1]);
        end += table.at[0];
        line += step == NO_LINE ? 0 : step;
        if (end > offset)
            return step == NO_LINE ? 0 : (uint32_t)line;
    }
    return 0;
}

static int64_t read_line_step(struct cursor table)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 36 && cursor_left(&table); shift += 6) {
        value |= (uint64_t)(*table.at & 63) << shift;
        if (!(*table.at++ & 64))
            break;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11: only an entry's first byte has its top bit set (Objects/locations.md). */
uint32_t python_line_from_locations(struct cursor table, int64_t line, uint64_t offset)
{
    enum { ONE_LINE_0 = 10, NO_COLUMNS = 13, NO_LOCATION = 15 };
    for (uint64_t end = 0; cursor_left(&table);) {
        uint8_t head = *table.at++;
        if (!(head & 0x80))
            continue;
        int kind = head >> 3 & 15;
        if (kind >= NO_COLUMNS && kind != NO_LOCATION)
            line += read_line_step(table);
        else if (kind >= ONE_LINE_0 && kind < NO_COLUMNS)
            line += kind - ONE_LINE_0;
        end += 2 * ((head & 7) + 1);
        if (end > offset)
            return kind == NO_LOCATION ? 0 : (uint32_t)line;
    }
    return 0;
}
