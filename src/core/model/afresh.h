/* For a model that was built up to a known state, by events that never happened in that order. */
#pragma once

#include "core/model/model.h"

/* Makes the present the start of the run: the peaks, the timeline, the steps and the counts begin
 * here, and every device is PyTorch's. */
void model_start_afresh(struct model *model);
