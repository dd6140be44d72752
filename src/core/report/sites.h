/* The parts of a report that say where memory was allocated: tables of sites, and a stack. */
#pragma once

#include "base/text.h"
#include "core/model/profile.h"

/* A table of `sites` by the user's lines, with ages as of `now`. */
void text_sites(struct text *out, const struct catalog *catalog, const site_list *sites,
                uint64_t now);
/* A stack, with the long runs of library frames cut short. */
void text_stack(struct text *out, const struct catalog *catalog, uint32_t stack);
/* "6 x 4.64 GiB" for blocks of one size, else "702 blocks". */
void text_block_count(struct text *out, const struct site *site);
