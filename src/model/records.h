/* How each of the model's records is stored in a checkpoint. Not for use outside this folder. */
#pragma once

#include "base/codec.h"
#include "model/snapshot.h"

/* The numbers are frozen; readers skip those that they do not know. */
enum section {
    SECTION_DEFINITIONS = 1,
    SECTION_RUN = 2,
    SECTION_DEVICE = 3,
    SECTION_TABLE = 4,
    SECTION_GRAVES = 5,
    SECTION_FAILURE = 6,
    SECTION_UNDO = 7,
};

enum failure_slot { FAILURE_FIRST, FAILURE_LAST, FAILURE_OPEN };

/* A checkpoint keeps of a serial only whether its block was there at the peak. */
enum { SERIAL_AT_PEAK = 1, SERIAL_AFTER_PEAK = 2 };

void code_run(struct codec *codec, struct model *model);
void code_device(struct codec *codec, struct device *device);
void code_failure(struct codec *codec, struct failure *failure);
/* Blocks are stored relative to `previous`, which this updates. */
void code_region(struct codec *codec, struct region *region, struct block *previous);
