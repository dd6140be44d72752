/* Lines of the job's source code, as a report shows them under the rows that name them. */
#pragma once

#include "base/text.h"
#include "core/stacks/catalog.h"

/* "38 | logits = model(batch)", where `code` is the frame's as catalog_code gives it. */
static inline void text_code(struct text *out, const struct frame *frame, const char *code)
{
    text_add(out, "%" PRIu64 " | \t%s", frame->position, code);
}
