/* The parts of a report that list where memory was allocated. */
#pragma once

#include "base/text.h"
#include "core/model/profile.h"

/* A table of `sites` by the user's lines, with ages as of `now`. */
void text_sites(struct buffer *out, const struct catalog *catalog, const site_list *sites,
                uint64_t now);
/* The segments that hold stranded memory, and the sites that pin them. */
void text_pinned(struct buffer *out, const struct catalog *catalog, const struct profile *profile);
/* A stack, with the long runs of library frames cut short. */
void text_stack(struct buffer *out, const struct catalog *catalog, uint32_t stack);

/* "6 x 4.64 GiB" for blocks of one size, else "702 blocks". */
void append_block_count(struct buffer *out, const struct site *site);
void text_block_count(struct text *out, const struct site *site);
