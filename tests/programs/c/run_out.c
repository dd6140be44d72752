/* Takes three small blocks and a large one on the last GPU, and then asks for too much. With
 * "hold", it keeps the blocks until its input ends instead.
 *
 * usage: run_out ROUTE WAY [hold] */
#include "ledger_line.h"
#include "ways.h"

static const struct way *way;

static int take(size_t mebibytes)
{
    return way->take(&(struct block){.bytes = mebibytes * MIB, .device = gpu_count - 1});
}

static void keep_small(void)
{
    for (int i = 0; i < 3; i++)
        MUST(take(10));
}

static void keep_large(void)
{
    MUST(take(200));
}

static int ask_too_much(void)
{
    return take(900);
}

int main(int argc, char **argv)
{
    route = argv[1];
    way = way_named(argv[2]);
    set_up_devices();
    MUST(cuCtxSetCurrent(contexts[gpu_count - 1]));
    keep_small();
    keep_large();
    print_ledger(cusim_ledger, gpu_count);
    fflush(stdout);
    return argc > 3 ? getchar() != EOF : ask_too_much();
}
