/* A process's timeline as rows, among them the peak and the failures. */
#pragma once

#include "core/model/model.h"

enum row_kind { ROW_PLAIN, ROW_PEAK, ROW_OOM };

struct history_row {
    struct sample sample;
    uint64_t order; /* among rows of one microsecond */
    uint16_t device;
    uint8_t kind;
};

struct history {
    VEC(struct history_row) rows;
    size_t stretches;   /* how finely to keep the part that the ring still holds */
    bool skips_steps;   /* which makes reading quicker, and leaves the model without causes */
    uint64_t next_time; /* rows before this have been taken */
};

/* Moves the model's intervals into the history, but for those that it covers already. */
void history_take(struct history *history, struct model *model);
/* Takes the rest, adds the peaks and failures, and sorts the rows by device and time. */
void history_finish(struct history *history, struct model *model);

/* "peak", "oom" or "". */
const char *row_kind_name(enum row_kind kind);
