/* What a bundle holds of a label: its numbers, and what may be shared of its names. */
#pragma once

#include "tools/bundle/scrub.h"
#include "trace/label.h"

/* Builds it anew from the fields that this cutrace knows. */
struct label scrub_label(struct scrubber *scrubber, struct cursor fields);
/* Learns the names in a module's plain path, which then stay in other modules' paths too. */
void scrubber_learn_label(struct scrubber *scrubber, struct cursor fields);
