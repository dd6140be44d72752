/* As much of PyTorch as a tensor passes through on its way to the allocator, under the real names.
 * A result of three words comes back through a hidden pointer, as an at::Tensor does. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct tensor {
    uint64_t address, bytes;
    uint64_t arguments; /* a sum over all that the function got */
};

struct numbers {
    const int64_t *items;
    size_t count;
};

#define DETAIL "_ZN2at6detail"
#define ALLOCATOR_KEYS_TYPE "PNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeE"

/* cpu.c. The allocator gives an address for so many bytes. */
typedef uint64_t allocator(uint64_t bytes);
struct tensor
empty_generic(struct numbers sizes, allocator *allocate, uint64_t keys, int8_t dtype,
              uint16_t format) __asm__(DETAIL
                                       "13empty_genericEN3c108ArrayRefIlEE" ALLOCATOR_KEYS_TYPE
                                       "St8optionalINS1_12MemoryFormatEE");
struct tensor empty_strided_generic(
    struct numbers sizes, struct numbers strides, allocator *allocate, uint64_t keys,
    int8_t dtype) __asm__(DETAIL
                          "21empty_strided_genericEN3c108ArrayRefIlEES3_" ALLOCATOR_KEYS_TYPE);
void make_on_cpu(const int64_t *sizes, size_t rank, int8_t dtype);

/* cuda.c. Each gives an address; 0 if an argument or the result did not arrive whole. */
uint64_t make_on_gpu(const int64_t *sizes, const int64_t *strides, size_t rank, int8_t dtype);
uint64_t take_raw(uint64_t bytes);
void use_segment(uint64_t address, uint64_t size);
