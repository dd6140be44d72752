#include "core/report/section.h"

#include "base/units.h"

struct section *section_add(section_list *sections, const char *title)
{
    struct section *section = vec_push(sections);
    *section = (struct section){0};
    text_add(&section->title, "%s", title);
    return section;
}

struct section *table_add_counted(section_list *sections, const char *id, const char *title,
                                  const struct table_column *columns, size_t count)
{
    struct section *table = section_add(sections, title);
    table->id = id;
    table->columns = columns;
    table->column_count = count;
    return table;
}

struct text *cell_text(struct section *table)
{
    struct cell *cell = vec_push(&table->cells);
    *cell = (struct cell){.number = UNKNOWN};
    return &cell->text;
}

void cell_number(struct section *table, uint64_t number)
{
    enum column_type type = table->columns[table->cells.count % table->column_count].type;
    ASSERT(type != COLUMN_TEXT);
    if (type == COLUMN_BYTES || number == UNKNOWN)
        text_add(cell_text(table), "{%s}", SIZE(number));
    else
        text_add(cell_text(table), "%" PRIu64, number);
    table->cells.items[table->cells.count - 1].number = number;
}

/* A column of text grows to its longest cell, unless that would crowd the last one out. */
static int width_of(const struct section *table, size_t index)
{
    enum { WIDEST = 40 };
    const struct table_column *column = &table->columns[index];
    size_t width = (size_t)abs(column->width);
    for (size_t at = index; column->width < 0 && at < table->cells.count;
         at += table->column_count) {
        size_t length = table->cells.items[at].text.plain.count;
        width = length <= WIDEST ? max_u64(width, length) : width;
    }
    return (int)width;
}

static bool ends_row(const struct cell *cells, size_t index, size_t count)
{
    while (++index < count)
        if (cells[index].text.plain.count)
            return false;
    return true;
}

/* A wrapped row goes on under its last column. */
static void text_cell(struct text *out, const struct section *table, size_t index,
                      const struct text *cell, bool is_followed)
{
    const struct table_column *column = &table->columns[index];
    bool is_last = index + 1 == table->column_count;
    int gap = !index ? 0 : column->is_narrow ? 1 : 2;
    int padding = (int)minus_or_zero((uint64_t)width_of(table, index), cell->plain.count);
    if (is_last && !cell->plain.count)
        return;
    text_add(out, is_last ? "%*s\t%p" : "%*s%p", gap + (column->width > 0 ? padding : 0), "", cell);
    text_add(out, "%*s", column->width < 0 && is_followed ? padding : 0, "");
}

void text_table(struct text *out, const struct section *table)
{
    size_t count = table->column_count;
    for (size_t i = 0; i < count && table->columns->title; i++) {
        CLEANUP(text_free) struct text title = {0};
        text_add(&title, "%s", table->columns[i].title);
        text_cell(out, table, i, &title, i + 1 < count);
    }
    if (count && table->columns->title)
        text_add(out, "%s\n", table->columns_note ? table->columns_note : "");
    ASSERT(count ? table->cells.count % count == 0 : !table->cells.count);
    for (size_t row = 0; row < table->cells.count; row += count) {
        for (size_t i = 0; i < count; i++)
            text_cell(out, table, i, &table->cells.items[row + i].text,
                      !ends_row(table->cells.items + row, i, count));
        text_add(out, "\n");
    }
}

void text_sections(struct text *out, const section_list *sections)
{
    vec_each (section, sections) {
        if (out->plain.count && !ends_with(text_string(out), "\n\n"))
            text_add(out, "\n");
        text_capitals(out, STYLE_HEADING, text_string(&section->title));
        if (section->title.plain.count)
            text_add(out, "%p\n", &section->subtitle);
        text_table(out, section);
        text_add(out, "%p", &section->lines);
    }
}

void sections_free(section_list *sections)
{
    vec_each (section, sections) {
        text_free(&section->title);
        text_free(&section->subtitle);
        vec_each (cell, &section->cells)
            text_free(&cell->text);
        vec_free(&section->cells);
        text_free(&section->lines);
    }
    vec_free(sections);
}
