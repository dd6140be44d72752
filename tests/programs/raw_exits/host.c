/* Takes the steps that it is given.
 *
 * usage: host STEP...
 * A step is `allocate`, `leave`, `syscall`, `wait` (for a line on stdin), or a library to load. */
#include "cuda_api.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { STATUS = 9 };

int main(int count, char **steps)
{
    void *block, *library = RTLD_DEFAULT;
    for (char **step = steps + 1; step < steps + count; step++) {
        if (strcmp(*step, "allocate") == 0) {
            if (cudaMalloc(&block, 1000))
                return 1;
        } else if (strcmp(*step, "leave") == 0) {
            ((void (*)(int))dlsym(library, "leave"))(STATUS);
        } else if (strcmp(*step, "syscall") == 0) {
            syscall(SYS_exit_group, STATUS);
        } else if (strcmp(*step, "wait") == 0) {
            puts("waiting");
            fflush(stdout);
            getchar();
        } else if (!(library = dlopen(*step, RTLD_NOW))) {
            return 1;
        }
    }
    return 1;
}
