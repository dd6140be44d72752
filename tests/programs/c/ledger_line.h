/* Prints the ledger of every GPU, with a time that lies between two calls. sim_ledger.py reads it.
 */
#pragma once

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "cuda_api.h"

/* A trace's times are whole microseconds. */
static inline uint64_t let_microseconds_pass(void)
{
    uint64_t start = 0, now;
    do {
        struct timespec time;
        clock_gettime(CLOCK_MONOTONIC, &time);
        now = time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
        start = start ? start : now;
    } while (now < start + 2000);
    return now;
}

static inline void print_ledger(__typeof__(cusim_ledger) *read, int gpus)
{
    printf("ledger %" PRIu64, let_microseconds_pass());
    for (int device = 0; device < gpus; device++) {
        union {
            struct cusim_totals totals;
            uint64_t words[sizeof(struct cusim_totals) / sizeof(uint64_t)];
        } ledger;
        read(device, &ledger.totals);
        for (size_t i = 0; i < sizeof ledger.words / sizeof *ledger.words; i++)
            printf("%c%" PRIu64, i ? ',' : ' ', ledger.words[i]);
    }
    printf("\n");
    let_microseconds_pass();
}
