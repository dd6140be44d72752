/* The size that a tensor asked for, which PyTorch's reports leave out: its block can be larger.
 * The allocator passes every request of 512 bytes or more to roundup_power2_divisions, on the
 * thread that then reports the block or the failure. Old releases have that function inline. */
#include "recorder/hooks/torch/allocator.h"
#include "recorder/loader/loader.h"

/* From PyTorch 2.9, and before. */
#define DIVISIONS \
    "_ZN3c1016CachingAllocator26AcceleratorAllocatorConfig24roundup_power2_divisionsEm"
#define CUDA_DIVISIONS \
    "_ZN3c104cuda20CUDACachingAllocator19CUDAAllocatorConfig24roundup_power2_divisionsEm"

typedef size_t divisions_function(size_t size);

static inline size_t pass_on(const char *name, const struct call_site *_Atomic *last_site,
                             const void *caller, size_t size)
{
    const struct call_site *site = *last_site;
    bool is_known = site && site->valid_for == loader_unloads + 1;
    divisions_function *real = is_known ? site->real : call_site_find_real(name, last_site, caller);
    torch_see_request(size);
    return real ? real(size) : 0;
}

EXPORTED size_t divisions(size_t size) __asm__(DIVISIONS);
EXPORTED size_t cuda_divisions(size_t size) __asm__(CUDA_DIVISIONS);

HOT size_t divisions(size_t size)
{
    HOT_DATA static const struct call_site *_Atomic last_site;
    return pass_on(DIVISIONS, &last_site, __builtin_return_address(0), size);
}

HOT size_t cuda_divisions(size_t size)
{
    HOT_DATA static const struct call_site *_Atomic last_site;
    return pass_on(CUDA_DIVISIONS, &last_site, __builtin_return_address(0), size);
}
