/* All that the recorder does differently on x86-64 and on aarch64.
 *
 * LARGEST_PAGE       the largest page that a kernel may use
 * STRUCT_REGISTERS   what a structure of three words, passed by value, takes of the argument
 *                    registers: none if it goes on the stack, one if its address is passed
 * FRAME_POINTER      libunwind's number for that register
 * RETURN_REGISTER    likewise, for where a call leaves its return address; -1 if on the stack
 * FORWARD_TO_CHOSEN  the body of a function of two arguments, which passes them and its return
 *                    address to `choose`, and then jumps to what that gave, with the same two
 * SHOW_AND_FORWARD   likewise for a function that returns an object through a hidden pointer, and
 *                    whose arguments are words: `see` gets the saved ones and the return address
 * arch_argument      one of those words, not counting the hidden pointer
 * arch_ticks         the processor's counter, read without a fence
 * arch_claim_line    takes a cache line from other processors, ahead of a store
 * arch_code_address  a saved return address, less any signature in its high bits
 * arch_system_call   makes one without the C library, and gives -errno if it fails
 * arch_has_exit_call whether code puts exit_group's number in a register, and makes a system call
 *                    within EXIT_CALL_SPAN bytes */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { EXIT_CALL_SPAN = 48 };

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

#define SHOW_AND_FORWARD(see)      \
    "endbr64\n"                    \
    "sub $56, %rsp\n"              \
    ".cfi_adjust_cfa_offset 56\n"  \
    "mov %rdi, 0(%rsp)\n"          \
    "mov %rsi, 8(%rsp)\n"          \
    "mov %rdx, 16(%rsp)\n"         \
    "mov %rcx, 24(%rsp)\n"         \
    "mov %r8, 32(%rsp)\n"          \
    "mov %r9, 40(%rsp)\n"          \
    "mov %rsp, %rdi\n"             \
    "mov 56(%rsp), %rsi\n"         \
    "call " #see "\n"              \
    "mov 0(%rsp), %rdi\n"          \
    "mov 8(%rsp), %rsi\n"          \
    "mov 16(%rsp), %rdx\n"         \
    "mov 24(%rsp), %rcx\n"         \
    "mov 32(%rsp), %r8\n"          \
    "mov 40(%rsp), %r9\n"          \
    "add $56, %rsp\n"              \
    ".cfi_adjust_cfa_offset -56\n" \
    "jmp *%rax\n"

/* The hidden pointer takes the first register. The stack's words follow the return address. */
static inline uintptr_t arch_argument(const uintptr_t *saved, size_t index)
{
    return saved[index < 5 ? index + 1 : index + 3];
}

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

static inline long arch_system_call(long number, const long in[6])
{
    register long fourth __asm__("r10") = in[3], fifth __asm__("r8") = in[4];
    register long sixth __asm__("r9") = in[5];
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(in[0]), "S"(in[1]), "d"(in[2]), "r"(fourth), "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
}

/* MOV of 231 has a short form and a long one. */
static inline bool arch_has_exit_call(const uint8_t *code, size_t size)
{
    const uint8_t *end = code + size;
    for (const uint8_t *at = code + 2; at < end && (at = memmem(at, end - at, "\xe7\0\0", 4));
         at++) {
        bool is_move = (at[-1] & 0xf8) == 0xb8 || (at[-2] == 0xc7 && (at[-1] & 0xf8) == 0xc0);
        size_t span = end - at < EXIT_CALL_SPAN - 2 ? (size_t)(end - at) : EXIT_CALL_SPAN - 2;
        if (is_move && memmem(at, span, "\x0f\x05", 2))
            return true;
    }
    return false;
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

/* The hidden pointer is in x8. */
#define SHOW_AND_FORWARD(see)      \
    "hint 34\n"                    \
    "stp x29, x30, [sp, -96]!\n"   \
    ".cfi_adjust_cfa_offset 96\n"  \
    ".cfi_rel_offset x29, 0\n"     \
    ".cfi_rel_offset x30, 8\n"     \
    "mov x29, sp\n"                \
    "stp x0, x1, [sp, 16]\n"       \
    "stp x2, x3, [sp, 32]\n"       \
    "stp x4, x5, [sp, 48]\n"       \
    "stp x6, x7, [sp, 64]\n"       \
    "str x8, [sp, 80]\n"           \
    "add x0, sp, 16\n"             \
    "mov x1, x30\n"                \
    "bl " #see "\n"                \
    "mov x16, x0\n"                \
    "ldp x0, x1, [sp, 16]\n"       \
    "ldp x2, x3, [sp, 32]\n"       \
    "ldp x4, x5, [sp, 48]\n"       \
    "ldp x6, x7, [sp, 64]\n"       \
    "ldr x8, [sp, 80]\n"           \
    "ldp x29, x30, [sp], 96\n"     \
    ".cfi_adjust_cfa_offset -96\n" \
    ".cfi_restore x29\n"           \
    ".cfi_restore x30\n"           \
    "br x16\n"

static inline uintptr_t arch_argument(const uintptr_t *saved, size_t index)
{
    return saved[index];
}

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

static inline long arch_system_call(long number, const long in[6])
{
    register long x0 __asm__("x0") = in[0], x1 __asm__("x1") = in[1], x2 __asm__("x2") = in[2];
    register long x3 __asm__("x3") = in[3], x4 __asm__("x4") = in[4], x5 __asm__("x5") = in[5];
    register long x8 __asm__("x8") = number;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8)
                     : "memory");
    return x0;
}

/* MOVZ of 94, then SVC. */
static inline bool arch_has_exit_call(const uint8_t *code, size_t size)
{
    uint32_t instruction;
    for (size_t at = 0, until = 0; at + sizeof instruction <= size; at += sizeof instruction) {
        memcpy(&instruction, code + at, sizeof instruction);
        if ((instruction & 0x7fffffe0) == 0x52800bc0)
            until = at + EXIT_CALL_SPAN;
        if (instruction == 0xd4000001 && at < until)
            return true;
    }
    return false;
}

#else
#error "cutrace records on x86-64 and aarch64 only"
#endif

/* For __asm__: exported functions with those bodies. C cannot promise the jump. */
#define FORWARDING_FUNCTION(name, choose) \
    ASSEMBLY_FUNCTION(".text", #name, FORWARD_TO_CHOSEN(choose))
#define WATCHED_FUNCTION(symbol, see) ASSEMBLY_FUNCTION(".text.hot", symbol, SHOW_AND_FORWARD(see))

/* clang-format off */
#define ASSEMBLY_FUNCTION(section, symbol, body)     \
    ".pushsection " section ", \"ax\", @progbits\n"  \
    ".balign 16\n"                                   \
    ".globl " symbol "\n"                            \
    ".type " symbol ", @function\n"                  \
    symbol ":\n"                                     \
    ".cfi_startproc\n"                               \
    body                                             \
    ".cfi_endproc\n"                                 \
    ".size " symbol ", . - " symbol "\n"             \
    ".popsection\n"
/* clang-format on */
