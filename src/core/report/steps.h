/* The parts of a report that rest on inferred steps. */
#pragma once

#include "core/model/evidence.h"

/* ", step 12 (inferred)", if the steps are a loop's and the program marks none. */
void append_inferred_step(struct buffer *out, const struct evidence *evidence, uint64_t time);
/* Live memory by what it is for. */
void text_uses(struct buffer *out, const struct evidence *evidence);
/* The floors and peaks of the steps so far. */
void text_steps(struct buffer *out, const struct evidence *evidence, enum loss loss);
