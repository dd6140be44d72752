/* The three formats of a code object's line table. */
#pragma once

#include "base/bytes.h"

/* Gives the line of the instruction at byte `offset`, or 0 if it has none. */
typedef uint32_t line_decoder(struct cursor table, int64_t first_line, uint64_t offset);

line_decoder python_line_from_steps, python_line_from_ranges, python_line_from_locations;
