#include "tools/report/csv.h"

#include "base/units.h"

#include <inttypes.h>

void csv_history_header(FILE *out)
{
    fputs("time,pid,rank,device,allocated_bytes,reserved_bytes,stranded_bytes,largest_hole_bytes,"
          "mark\n",
          out);
}

void csv_history_row(FILE *out, const struct identity *identity, const struct history_row *row)
{
    const struct sample *sample = &row->sample;
    const uint64_t fields[] = {identity->pid,       identity->rank,   row->device,
                               sample->allocated,   sample->reserved, sample->stranded,
                               sample->largest_hole};
    fputs(SECONDS(sample->time), out);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        fputc(',', out);
        if (fields[i] != UNKNOWN)
            fprintf(out, "%" PRIu64, fields[i]);
    }
    fprintf(out, ",%s\n", row_kind_name(row->kind));
}
