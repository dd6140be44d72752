/* The timeline as CSV. It holds no text from the traced program; what is unknown is empty. */
#pragma once

#include "core/analysis/history.h"
#include "trace/header.h"

#include <stdio.h>

void csv_history_header(FILE *out);
void csv_history_row(FILE *out, const struct identity *identity, const struct history_row *row);
