/* One part of a report: a heading, a table and lines of prose, any of which may be missing. */
#pragma once

#include "base/text.h"

enum column_type { COLUMN_TEXT, COLUMN_BYTES, COLUMN_COUNT };

struct table_column {
    const char *key;   /* in JSON */
    const char *title; /* NULL in a table whose columns have none */
    enum column_type type;
    int width;      /* as in printf, so a negative one aligns left */
    bool is_narrow; /* one space comes before it, not two */
};

struct cell {
    struct text text; /* as people read it; empty for a blank */
    uint64_t number;  /* in a column of bytes or counts; may be UNKNOWN */
};

struct section {
    /* Names it in the `sections` of JSON, all of which the page shows. NULL leaves it out, where
     * both give its facts in a form of their own. */
    const char *id;
    struct text title;    /* the text report has it in capitals */
    struct text subtitle; /* follows the title on its line */
    const struct table_column *columns;
    size_t column_count;
    const char *columns_note; /* NULL, or what follows the columns' titles */
    VEC(struct cell) cells;   /* row by row */
    struct text lines;        /* each ends with a newline */
};

typedef VEC(struct section) section_list;

/* Both append a section, which stays where it is until the next is added. */
struct section *section_add(section_list *sections, const char *title);
#define table_add(sections, id, title, columns) \
    table_add_counted(sections, id, title, columns, COUNT_OF(columns))
struct section *table_add_counted(section_list *sections, const char *id, const char *title,
                                  const struct table_column *columns, size_t count);

/* Each fills a table's next cell. cell_text returns a blank one to write in. */
void cell_number(struct section *table, uint64_t number);
struct text *cell_text(struct section *table);

/* Appends the sections, each after a blank line unless `out` is empty or ends with one. */
void text_sections(struct text *out, const section_list *sections);
/* Appends a section's table alone. */
void text_table(struct text *out, const struct section *table);
void sections_free(section_list *sections);
