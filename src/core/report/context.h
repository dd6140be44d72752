/* What a report says beside the device's memory: marks, host memory and software. */
#pragma once

#include "core/model/profile.h"

/* ", step 12, in epoch > eval", or as much of that as the program marked. */
void append_marks(struct buffer *out, const struct profile *profile);
/* Host, pinned and managed memory, where the snapshot knows them. */
void text_host(struct buffer *out, const struct profile *profile);
void text_software(struct buffer *out, const struct catalog *catalog);
void text_ranges(struct buffer *out, const struct annotations *annotations, enum loss loss);
