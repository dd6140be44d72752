/* The top of the page: what failed, where the memory was, and why. */
#pragma once

#include "tools/html/names.h"
#include "tools/input/trace.h"

json_t *page_verdict(struct trace *trace, struct names *names);
