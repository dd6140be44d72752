/* With no profiler running, PyTorch's own do nothing either. */
#include "libc10.h"

void report_tensor(uint64_t address, int64_t size, uint64_t allocated, uint64_t reserved,
                   uint16_t device)
{
    (void)address, (void)size, (void)allocated, (void)reserved, (void)device;
}

void report_oom(int64_t size, uint64_t allocated, uint64_t reserved, uint16_t device)
{
    (void)size, (void)allocated, (void)reserved, (void)device;
}
