/* Gives each distinct label an id, and queues its definition ahead of its first use. */
#pragma once

#include "trace/label.h"

/* Returns the id for an event's `label`, or 0 if the label is empty or could not be defined. A hook
 * may call it on any thread. A label that was used lately takes no lock and allocates nothing. */
uint32_t define_label(const struct label *label);
