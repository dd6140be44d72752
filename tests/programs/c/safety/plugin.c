/* A library that holds 40 bytes from its constructor to its destructor, which leaves 4 behind. */
#include "../safety.h"

static void *held;

__attribute__((constructor)) static void in_library_constructor(void)
{
    held = allocate(40);
}

__attribute__((destructor)) static void in_library_destructor(void)
{
    release(held);
    allocate(4);
    print_ledger();
}

void plugin_allocate(size_t bytes)
{
    MUST(allocate(bytes));
}
