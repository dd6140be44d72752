#include "recorder/python/layout.h"

static int signed_byte(uint8_t byte)
{
    return byte < 128 ? byte : byte - 256;
}

/* Up to 3.9: pairs of a step in the offset and a signed step in the line. */
static uint32_t line_from_steps(struct cursor table, int64_t line, uint64_t offset)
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
static uint32_t line_from_ranges(struct cursor table, int64_t line, uint64_t offset)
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
#define STEPS line_from_steps
#define RANGES line_from_ranges
#define LOCATIONS line_from_locations

/* From 3.13 _PyRuntime starts with _Py_DebugOffsets, an array of words whose own order changes
 * with each version. These are the indexes of the members named; all 0 before that. */
struct debug_indexes {
    int interpreter_id, interpreter_gc, thread_interp, frame_previous, code_filename;
    int string_state, gc_collecting;
};

struct build_row {
    struct python_layout layout;
    struct debug_indexes debug;
};

/* From 3.13 the interpreter's two offsets come from its own table. */
/* clang-format off */
static const struct build_row builds[] = {
/*              thread   frame                                   code                                          objects          interpreter          debug */
    {{ 7, false, 24, X,   24, 32, 104, 1,  X,  X,  X, 80, 360,   144,   X,   X,   X,  96, 104,   X, 36, 112,   16, 2, 48, 72,   632, X, STEPS},     {0}},
    {{ 8, false, 24, X,   24, 32, 104, 1,  X,  X,  X, 80, 360,   176,   X,   X,   X, 104, 112,   X, 40, 120,   16, 2, 48, 72,   544, X, STEPS},     {0}},
    {{ 9, false, 24, X,   24, 32, 104, 1,  X,  X,  X, 80, 360,   176,   X,   X,   X, 104, 112,   X, 40, 120,   16, 2, 48, 72,   816, X, STEPS},     {0}},
    {{10, false, 24, X,   24, 32,  96, 2,  X,  X,  X,  X, 352,   176,   X,   X,   X, 104, 112,   X, 40, 120,   16, 2, 48, 72,   816, X, RANGES},    {0}},
    {{11, false, 56, 8,   48, 32,  56, 0, 69, 68,  X,  X,  72,   184,   X, 168,   X, 112, 120, 128, 72, 136,   16, 2, 48, 72,   848, X, LOCATIONS}, {0}},
    {{12, false, 56, 0,    8,  0,  56, 0, 70,  X,  X,  X,  72,   192,   X, 176,  92, 112, 120, 128, 68, 136,   16, 2, 40, 56,   312, X, LOCATIONS}, {0}},
    {{13, false, 72, X,    8,  0,  56, 0, 70,  X,  X,  X,  72,   200,   X, 184,  92, 112, 120, 128, 68, 136,   16, 2, 40, 56,     X, X, LOCATIONS}, {7, 10, 22, 29, 35, 68, 72}},
    {{13, true,  72, X,    8,  0,  56, 0, 70,  X,  X,  X,  72,   216,   X, 200, 108, 128, 136, 144, 84, 152,   32, 2, 56, 72,     X, X, LOCATIONS}, {7, 10, 22, 29, 35, 68, 72}},
    {{14, false, 72, X,    8,  0,  56, 0, 74,  X,  X,  X,  80,   208,   X, 192,  92, 112, 120, 128, 68, 136,   16, 2, 40, 56,     X, X, LOCATIONS}, {7, 11, 25, 32, 40, 78, 82}},
    {{14, true,  72, X,    8,  0,  56, 0, 78,  X, 72,  X,  80,   232, 224, 208, 108, 128, 136, 144, 84, 152,   32, 8, 56, 72,     X, X, LOCATIONS}, {7, 11, 25, 32, 40, 78, 82}},
    {{15, false, 72, X,    8,  0,  56, 0, 74,  X,  X,  X,  80,   208,   X, 192,  92, 112, 120, 128, 68, 136,   16, 2, 40, 56,     X, X, LOCATIONS}, {7, 11, 25, 40, 48, 90, 95}},
};
/* clang-format on */

enum { DEBUG_FREE_THREADED = 2, DEBUG_INTERPRETER_SIZE = 6 };

static const uint64_t *debug_offsets(const struct python_build *build)
{
    return memcmp(build->runtime, "xdebugpy", 8) == 0 ? build->runtime : NULL;
}

static bool complete_from(struct python_layout *layout, const uint64_t *words,
                          const struct debug_indexes *at)
{
    const int claims[][2] = {
        {at->thread_interp, THREAD_INTERPRETER},
        {at->thread_interp + 1, layout->top_frame},
        {at->frame_previous, layout->back},
        {at->frame_previous + 1, layout->code},
        {at->frame_previous + 2, layout->instruction},
        {at->frame_previous + 4, layout->owner},
        {at->code_filename, layout->file},
        {at->code_filename + 1, layout->name},
        {at->code_filename + 2, layout->qualified_name},
        {at->code_filename + 3, layout->line_table},
        {at->code_filename + 4, layout->first_line},
        {at->code_filename + 8, layout->code_size},
        {at->string_state, layout->header + STRING_STATE},
        {at->string_state + 2, layout->ascii_data},
    };
    for (size_t i = 0; i < COUNT_OF(claims); i++)
        if (words[claims[i][0]] != (uint64_t)claims[i][1])
            return false;
    uint64_t collecting = words[at->interpreter_gc] + words[at->gc_collecting];
    layout->collecting = (int)collecting;
    layout->interpreter_id = (int)words[at->interpreter_id];
    return max_u64(collecting, words[at->interpreter_id]) < words[DEBUG_INTERPRETER_SIZE];
}

/* Py_TRACE_REFS lengthens every object's header, and forks of CPython add to the code object. */
static bool objects_match(const struct python_layout *layout, const struct python_build *build)
{
    return FIELD(void *, build->code_type, layout->header + OBJECT_TYPE) == build->type_type &&
           FIELD(int64_t, build->code_type, layout->header + TYPE_INSTANCE_SIZE) ==
               layout->code_size;
}

/* -1 for another major version, and for alphas and betas, whose layouts are still changing. */
static int settled_minor(const char *version)
{
    bool settled = starts_with(version, "3.") && strcspn(version, "ab") >= strcspn(version, " +");
    return settled ? atoi(version + 2) : -1;
}

bool python_layout_find(struct python_layout *layout, const struct python_build *build)
{
    if (!build->runtime || !build->code_type)
        return false;
    const uint64_t *words = debug_offsets(build);
    bool free_threaded = words && words[DEBUG_FREE_THREADED];
    int minor = settled_minor(build->version);
    const struct build_row *row = NULL;
    for (size_t i = 0; i < COUNT_OF(builds); i++)
        if (builds[i].layout.minor == minor && builds[i].layout.free_threaded == free_threaded)
            row = &builds[i];
    if (!row || !objects_match(&row->layout, build))
        return false;
    *layout = row->layout;
    return layout->collecting != ABSENT || (words && complete_from(layout, words, &row->debug));
}
