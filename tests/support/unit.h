/* cmocka, and what every unit test shares. */
#pragma once

#include "base/memory.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

/* One generator for the whole program, so that a seed fixes a test's every choice. */
void random_seed(uint64_t seed);
uint64_t random_bits(void);
uint64_t random_below(uint64_t limit);
/* Of any magnitude, with the edges of the range more likely. */
uint64_t random_extreme(void);

/* `whole` under `make test-long`. */
size_t sample(size_t quick, size_t whole);
