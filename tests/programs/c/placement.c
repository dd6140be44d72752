/* Puts a run's segments through the replay's placement.
 *
 * usage: placement linux|windows SEED
 * Each line of input is "+ ADDRESS BYTES" or "- ADDRESS BYTES". It prints the rank of each new
 * segment, and at the end the driver that the addresses point to. */
#include "tools/replay/placement.h"

#include <inttypes.h>
#include <stdio.h>

void memory_exhausted(void)
{
    abort();
}

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    struct placement placement = {.order =
                                      strcmp(arguments[1], "linux") ? ORDER_WINDOWS : ORDER_LINUX,
                                  .seed = scramble(strtoull(arguments[2], NULL, 10))};
    struct ordmap ranks = {.item_size = sizeof(uint64_t)};
    struct address_trend trend = {0};
    for (char line[64], *rest; fgets(line, sizeof line, stdin);) {
        uint64_t address = strtoull(line + 1, &rest, 10), size = strtoull(rest, NULL, 10);
        uint64_t *rank = ordmap_obtain(&ranks, address);
        if (line[0] == '+') {
            address_trend_add(&trend, address, size);
            *rank = placement_add(&placement, address, size);
            printf("%" PRIu64 "\n", *rank);
        } else {
            placement_remove(&placement, *rank, size);
        }
    }
    enum segment_order rule = address_trend_order(&trend);
    puts(rule == ORDER_LINUX ? "linux" : rule == ORDER_WINDOWS ? "windows" : "unknown");
    ordmap_clear(&ranks);
    placement_free(&placement);
    return 0;
}
