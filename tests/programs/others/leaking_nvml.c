/* An NVML that loses memory as it starts, and then fails. */
#include <stdlib.h>

static void *volatile block;

int nvmlInit_v2(void)
{
    for (int i = 0; i < 100; i++)
        block = malloc(100);
    return 1;
}
