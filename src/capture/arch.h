/* All that the recorder does differently on x86-64 and on aarch64.
 *
 * LARGEST_PAGE       the largest page that a kernel may use
 * STRUCT_REGISTERS   what a structure of three words, passed by value, takes of the argument
 *                    registers: none if it goes on the stack, one if its address is passed
 * FRAME_POINTER      libunwind's number for that register
 * RETURN_REGISTER    likewise, for where a call leaves its return address; -1 if on the stack
 * FORWARD_TO_CHOSEN  the body of a function of two arguments, which passes them and its return
 *                    address to `choose`, and then jumps to what that gave, with the same two
 * arch_ticks         the processor's counter, read without a fence
 * arch_claim_line    takes a cache line from other processors, ahead of a store
 * arch_code_address  a saved return address, less any signature in its high bits */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__)

enum { LARGEST_PAGE = 4096, STRUCT_REGISTERS = 0 };

#define FRAME_POINTER UNW_X86_64_RBP
#define RETURN_REGISTER (-1)

#define FORWARD_TO_CHOSEN(choose)  \
    "endbr64\n"                    \
    "mov (%rsp), %rdx\n"           \
    "sub $24, %rsp\n"              \
    ".cfi_adjust_cfa_offset 24\n"  \
    "mov %rdi, (%rsp)\n"           \
    "mov %rsi, 8(%rsp)\n"          \
    "call " #choose "\n"           \
    "mov (%rsp), %rdi\n"           \
    "mov 8(%rsp), %rsi\n"          \
    "add $24, %rsp\n"              \
    ".cfi_adjust_cfa_offset -24\n" \
    "jmp *%rax\n"

static inline uint64_t arch_ticks(void)
{
    return __builtin_ia32_rdtsc();
}

/* The builtin only reads, unless the whole build is for newer processors. Older ones skip this. */
static inline void arch_claim_line(const void *address)
{
    __asm__("prefetchw %0" : : "m"(*(const char *)address));
}

static inline uintptr_t arch_code_address(uintptr_t saved)
{
    return saved;
}

/* Whether the eight bytes before an address end in a call: a direct one, or one through a register
 * or memory, which is 2 to 7 bytes long. */
static inline bool arch_ends_in_call(const uint8_t before[8])
{
    for (size_t length = 2; length <= 7; length++)
        if (before[8 - length] == 0xff && (before[9 - length] >> 3 & 7) == 2)
            return true;
    return before[3] == 0xe8;
}

#elif defined(__aarch64__)

enum { LARGEST_PAGE = 65536, STRUCT_REGISTERS = 1 };

#define FRAME_POINTER UNW_AARCH64_X29
#define RETURN_REGISTER UNW_AARCH64_X30

/* Hint 34 is "bti c", and only a jump through x16 or x17 may land on another. */
#define FORWARD_TO_CHOSEN(choose)  \
    "hint 34\n"                    \
    "stp x29, x30, [sp, -32]!\n"   \
    ".cfi_adjust_cfa_offset 32\n"  \
    ".cfi_rel_offset x29, 0\n"     \
    ".cfi_rel_offset x30, 8\n"     \
    "mov x29, sp\n"                \
    "stp x0, x1, [sp, 16]\n"       \
    "mov x2, x30\n"                \
    "bl " #choose "\n"             \
    "mov x16, x0\n"                \
    "ldp x0, x1, [sp, 16]\n"       \
    "ldp x29, x30, [sp], 32\n"     \
    ".cfi_adjust_cfa_offset -32\n" \
    ".cfi_restore x29\n"           \
    ".cfi_restore x30\n"           \
    "br x16\n"

static inline uint64_t arch_ticks(void)
{
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}

static inline void arch_claim_line(const void *address)
{
    __builtin_prefetch(address, 1);
}

/* Hint 7 is "xpaclri", which does nothing on a processor without pointer authentication. */
static inline uintptr_t arch_code_address(uintptr_t saved)
{
    register uintptr_t link __asm__("x30") = saved;
    __asm__("hint 7" : "+r"(link));
    return link;
}

/* BL, or BLR with or without authentication. */
static inline bool arch_ends_in_call(const uint8_t before[8])
{
    uint32_t last;
    memcpy(&last, before + 4, sizeof last);
    return last >> 26 == 0x25 || (last & 0xfefff000) == 0xd63f0000;
}

#else
#error "cutrace records on x86-64 and aarch64 only"
#endif

/* For __asm__: an exported function with that body. C cannot promise the jump. */
/* clang-format off */
#define FORWARDING_FUNCTION(name, choose) \
    ".text\n"                             \
    ".balign 16\n"                        \
    ".globl " #name "\n"                  \
    ".type " #name ", @function\n"        \
    #name ":\n"                           \
    ".cfi_startproc\n"                    \
    FORWARD_TO_CHOSEN(choose)             \
    ".cfi_endproc\n"                      \
    ".size " #name ", . - " #name "\n"
/* clang-format on */
