#include "recorder/hooks/torch/shapes.h"

#include "base/hash.h"
#include "core/pytorch/dtype.h"
#include "recorder/hooks/call.h"
#include "recorder/loader/loader.h"
#include "recorder/loader/mode.h"
#include "recorder/record/labels.h"
#include "recorder/record/lifecycle.h"
#include "recorder/shared/state.h"

#include <errno.h>

/* Up to PyTorch 2.1 the optional is c10's own. */
#define EMPTY_UP_TO_TYPE                                                                       \
    "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_" \
    "10ScalarTypeE"
#define EMPTY EMPTY_UP_TO_TYPE "St8optionalINS1_12MemoryFormatEE"
#define OLD_EMPTY EMPTY_UP_TO_TYPE "NS1_8optionalINS1_12MemoryFormatEEE"
#define EMPTY_STRIDED                                                                \
    "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_" \
    "14DispatchKeySetENS1_10ScalarTypeE"
#define RESIZE \
    "_ZN2at6native12resize_cuda_ERKNS_6TensorEN3c108ArrayRefIlEESt8optionalINS4_12MemoryFormatEE"
#define DTYPE_OF "aoti_torch_get_dtype"

enum { RECENT_CALLERS = 8, RECENT_SHAPES = 1 << 10, MOST_DIMENSIONS = 16 };

PER_THREAD struct coming_tensor coming_tensor;

struct layout_of_tensor {
    const uint64_t *sizes, *strides; /* no strides for a contiguous one */
    size_t rank;
    uint64_t dtype;
};

/* 0 for no elements, and for sizes that PyTorch will refuse. */
static inline uint64_t count_bytes(struct layout_of_tensor tensor)
{
    uint64_t elements = 1, extent = 1, bytes;
    bool overflows = false;
    for (size_t i = 0; i < tensor.rank; i++) {
        overflows |= (int64_t)tensor.sizes[i] < 0;
        overflows |= __builtin_mul_overflow(elements, tensor.sizes[i], &elements);
        extent += tensor.strides ? (tensor.sizes[i] - 1) * tensor.strides[i] : 0;
    }
    overflows |= __builtin_mul_overflow(tensor.strides ? extent : elements,
                                        dtypes[tensor.dtype].size, &bytes);
    return overflows || !elements ? 0 : bytes;
}

/* The first tensor comes before the report that would start the recorder. */
NOINLINE static uint32_t define_shape(struct layout_of_tensor tensor)
{
    if (!settings_allow(PART_TENSOR) || recorder.state == RECORDER_STOPPED)
        return 0;
    int job_errno = errno;
    struct label label = {0};
    this_thread.busy = true;
    label_add_number(&label, LABEL_DTYPE, tensor.dtype);
    label_add_numbers(&label, LABEL_SHAPE, tensor.sizes, tensor.rank);
    uint32_t id = recorder_start() ? define_label(&label) : 0;
    this_thread.busy = false;
    errno = job_errno;
    return id;
}

static inline void expect(struct layout_of_tensor tensor)
{
    /* Each word is a hash with an id in place of its lowest bits. */
    static _Atomic uint64_t recent[RECENT_SHAPES];
    coming_tensor.label = 0;
    if (tensor.dtype >= DTYPES || tensor.rank > MOST_DIMENSIONS || this_thread.busy)
        return;
    uint64_t bytes = count_bytes(tensor);
    uint64_t units = min_u64((bytes - 1) / REQUEST_UNIT + 1, UINT32_MAX);
    if (!bytes)
        return;
    uint64_t hash = hash_step(tensor.rank << 8, tensor.dtype);
    for (size_t i = 0; i < tensor.rank; i++)
        hash = hash_step(hash, tensor.sizes[i]);
    _Atomic uint64_t *slot = &recent[hash % RECENT_SHAPES];
    uint64_t tag = hash / MAX_DEFINITIONS * MAX_DEFINITIONS;
    uint64_t id = atomic_load_explicit(slot, memory_order_relaxed) ^ tag;
    if (!id || id >= MAX_DEFINITIONS)
        *slot = tag | (id = define_shape(tensor));
    coming_tensor = (struct coming_tensor){(uint32_t)id, (uint32_t)units};
}

typedef const struct call_site *_Atomic recent_callers[RECENT_CALLERS];

/* The same functions make the CPU's tensors, for other callers. */
static inline void *see_call(const char *name, recent_callers recent, const void *caller,
                             struct layout_of_tensor tensor)
{
    const struct call_site *_Atomic *slot =
        &recent[hash_step(0, (uintptr_t)caller) % RECENT_CALLERS];
    const struct call_site *site = *slot;
    if (!site || site->caller != caller || site->valid_for != loader_unloads + 1) {
        void *real = call_site_find_real(name, slot, caller);
        site = *slot;
        if (!site || site->caller != caller) /* the table is full, or another thread has the slot */
            return real;
    }
    if (site->in_cuda_operators)
        expect(tensor);
    return site->real;
}

/* Each returns a Tensor through a hidden pointer, which C could not pass on as it is. */
#define WORD(index) arch_argument(saved, index)

/* (sizes, rank, allocator, keys, dtype, ...) */
#define EMPTY_HOOK(see, symbol)                                                                    \
    HOT FLATTEN __attribute__((used)) static void *see(const uintptr_t *saved, const void *caller) \
    {                                                                                              \
        HOT_DATA static recent_callers recent;                                                     \
        return see_call(                                                                           \
            symbol, recent, caller,                                                                \
            (struct layout_of_tensor){(void *)WORD(0), NULL, WORD(1), (uint8_t)WORD(4)});          \
    }                                                                                              \
    __asm__(WATCHED_FUNCTION(symbol, see))

EMPTY_HOOK(see_empty, EMPTY);
EMPTY_HOOK(see_old_empty, OLD_EMPTY);

/* (sizes, rank, strides, rank, allocator, keys, dtype) */
HOT FLATTEN __attribute__((used)) static void *see_strided(const uintptr_t *saved,
                                                           const void *caller)
{
    HOT_DATA static recent_callers recent;
    uint64_t dtype = WORD(1) == WORD(3) ? (uint8_t)WORD(6) : UNKNOWN;
    return see_call(EMPTY_STRIDED, recent, caller,
                    (struct layout_of_tensor){(void *)WORD(0), (void *)WORD(2), WORD(1), dtype});
}

__asm__(WATCHED_FUNCTION(EMPTY_STRIDED, see_strided));

/* `tensor` is an at::Tensor. The function comes with libtorch_cpu, which is loaded by now. */
static uint64_t dtype_of(const void *tensor)
{
    static void *_Atomic known;
    static _Atomic uint64_t valid_for;
    static const struct call_site *_Atomic last_site;
    if (valid_for != loader_unloads + 1) {
        known = call_site_find_real(DTYPE_OF, &last_site, NULL);
        valid_for = loader_unloads + 1;
    }
    int32_t (*get)(const void *tensor, int32_t *dtype) = known, dtype;
    return get && get(tensor, &dtype) == 0 ? (uint64_t)dtype : UNKNOWN;
}

/* Some operators make their result empty, and then resize it. Up to PyTorch 2.1 this has another
 * name, and nothing would tell the dtype. */
EXPORTED const void *resize_cuda(const void *tensor, const uint64_t *sizes, size_t rank,
                                 uintptr_t format) __asm__(RESIZE);

const void *resize_cuda(const void *tensor, const uint64_t *sizes, size_t rank, uintptr_t format)
{
    static const struct call_site *_Atomic last_site;
    const struct call_site *site = last_site;
    __typeof__(resize_cuda) *real =
        site && site->valid_for == loader_unloads + 1
            ? site->real
            : call_site_find_real(RESIZE, &last_site, __builtin_return_address(0));
    if (library_mode() == MODE_RECORDER)
        expect((struct layout_of_tensor){sizes, NULL, rank, dtype_of(tensor)});
    const void *result = real(tensor, sizes, rank, format);
    coming_tensor.label = 0; /* its storage may have been large enough */
    return result;
}
