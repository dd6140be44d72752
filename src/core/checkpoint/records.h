/* How each of the model's records is stored in a checkpoint. Not for use outside this folder. */
#pragma once

#include "base/codec.h"
#include "core/model/evidence.h"

/* The numbers are frozen; readers skip those that they do not know. */
enum section {
    SECTION_DEFINITIONS = 1,
    SECTION_RUN = 2,
    SECTION_DEVICE = 3,
    SECTION_TABLE = 4,
    SECTION_FREED = 5,
    SECTION_FAILURE = 6,
    SECTION_UNDO = 7,
    SECTION_SURROUNDINGS = 8,
    SECTION_STEPS = 9,
    SECTION_EVIDENCE = 10,
};

enum failure_slot { FAILURE_FIRST, FAILURE_LAST, FAILURE_OPEN };

/* A checkpoint keeps of a serial only whether its block was there at the peak. */
enum { SERIAL_AT_PEAK = 1, SERIAL_AFTER_PEAK = 2 };

void code_run(struct codec *codec, struct model *model);
void code_device(struct codec *codec, struct device *device);
void code_failure(struct codec *codec, struct failure *failure);
/* Blocks are stored relative to `previous`, which this updates. */
void code_region(struct codec *codec, struct region *region, struct block *previous);
void code_site(struct codec *codec, struct site *site);
void code_sites(struct codec *codec, site_list *sites);

void code_surroundings(struct codec *codec, struct model *model);
void code_steps(struct codec *codec, struct device *device);
/* Habits are stored relative to `previous`, which this updates. */
void code_site_stats(struct codec *codec, struct site_stats *stats, struct site_stats *previous);
void code_evidence(struct codec *codec, struct evidence *evidence);
