/* A comparison of two runs as JSON; docs/diff.md lists the fields. */
#pragma once

#include "tools/diff/gate.h"
#include "tools/diff/ranks.h"
#include "tools/report/json.h"

json_t *diff_json_process(const struct process_change *change, bool is_stand_in);
/* Ends a stream of one process or more, with what holds for the jobs as a whole. */
void diff_json_end(struct json_stream *stream, const struct rank_pairs *ranks,
                   const struct gate *gate);
