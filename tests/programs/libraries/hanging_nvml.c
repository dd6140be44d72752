/* An NVML that never finishes starting. */
#include <unistd.h>

int nvmlInit_v2(void)
{
    for (;;)
        pause();
}
