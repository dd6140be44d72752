/* The word that someone probably meant to type. */
#pragma once

#include "base/memory.h"

struct suggestion {
    const char *typed;
    const char *best; /* NULL while nothing is close */
    size_t distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *word);
