/* Leaves by a system call of its own, which is compiled into a program or a library. */
#include <sys/syscall.h>

#ifdef LIKE_GO
/* Too much code to be read, and the name by which Go is known. */
__asm__(".pushsection .text\n.globl _cgo_topofstack\n.type _cgo_topofstack, %function\n"
        "_cgo_topofstack: .skip 1 << 20\n.popsection");
#endif

void leave(int status);

void leave(int status)
{
#if defined(__x86_64__)
    __asm__ volatile("syscall" : : "a"(SYS_exit_group), "D"(status));
#else
    register long number __asm__("x8") = SYS_exit_group, argument __asm__("x0") = status;
    __asm__ volatile("svc 0" : : "r"(number), "r"(argument));
#endif
}
