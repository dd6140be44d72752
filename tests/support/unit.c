#include "unit.h"

#include <stdio.h>

static unsigned short generator[3];

_Noreturn void memory_exhausted(void)
{
    fputs("out of memory\n", stderr);
    abort();
}

void random_seed(uint64_t seed)
{
    seed = (seed + 1) * 0x9e3779b97f4a7c15;
    memcpy(generator, &seed, sizeof generator);
}

uint64_t random_bits(void)
{
    uint64_t high = (uint32_t)jrand48(generator);
    return high << 32 | (uint32_t)jrand48(generator);
}

uint64_t random_below(uint64_t limit)
{
    return (random_bits() >> 16) % limit;
}

uint64_t random_extreme(void)
{
    uint64_t shift = random_below(64);
    switch (random_below(4)) {
    case 0:
        return ((uint64_t)1 << shift) - random_below(2);
    case 1:
        return random_below(5) - 2;
    default:
        return random_bits() >> shift;
    }
}

size_t sample(size_t quick, size_t whole)
{
    const char *setting = getenv("CUTRACE_TEST_LONG");
    return setting && strcmp(setting, "1") == 0 ? whole : quick;
}
