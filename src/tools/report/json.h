/* Reports as JSON; docs/reference/json-fields.md lists the fields. */
#pragma once

#include "tools/report/json_stream.h"
#include "tools/report/process.h"

/* The whole form needs a report built WITH_EVERY_REPORT. The abridged one, for the page, only lacks
 * fields: sites and stacks, the first OOM, the live figures, the software and GPUs' UUIDs. */
json_t *json_process(const struct process_report *report, bool is_abridged);
json_t *json_section(const struct section *section);
