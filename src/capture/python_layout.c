#include "capture/python_layout.h"

/* 3.10: pairs of a range's length and a signed step in the line (Objects/lnotab_notes.txt). */
static uint32_t line_from_ranges(struct cursor table, int64_t line, uint64_t offset)
{
    enum { NO_LINE = -128 };
    for (uint64_t end = 0; cursor_left(&table) >= 2; table.at += 2) {
        int step = table.at[1] < 128 ? table.at[1] : table.at[1] - 256;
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
static uint32_t line_from_locations(struct cursor table, int64_t line, uint64_t offset)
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

#define X ABSENT

/* clang-format off */
static const struct python_layout layouts[] = {
/*       thread    frame                       code                                    string    gc */
    {10, 24,  X,   24, 32, 96, 2,  X,  X,      X,   X,  X, 104, 112,   X, 40, 120,    48, 72,    816, line_from_ranges},
    {11, 56,  8,   48, 32, 56, 0, 69, 68,    184, 168,  X, 112, 120, 128, 72, 136,    48, 72,    848, line_from_locations},
    {12, 56,  0,    8,  0, 56, 0, 70,  X,    192, 176, 92, 112, 120, 128, 68, 136,    40, 56,    312, line_from_locations},
    {13, 72,  X,    8,  0, 56, 0, 70,  X,    200, 184, 92, 112, 120, 128, 68, 136,    40, 56,   7600, line_from_locations},
};
/* clang-format on */

const struct python_layout *python_layout_for(int minor)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].minor == minor)
            return &layouts[i];
    return NULL;
}
