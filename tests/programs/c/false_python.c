/* Exports what CPython does, with nothing behind it, and allocates once.
 * usage: false_python VERSION */
#include "cuda_api.h"

#include <stdio.h>

static const char *version;

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): CPython's names */
char _PyRuntime[4096], PyCode_Type[512], PyType_Type[512];

const char *Py_GetVersion(void)
{
    return version;
}

const void *PyGILState_GetThisThreadState(void)
{
    return (const void *)1;
}

int _Py_IsFinalizing(void)
{
    return 0;
}

int Py_IsFinalizing(void)
{
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming) */

int main(int argc, char **argv)
{
    void *memory;
    version = argv[argc - 1];
    printf("%d\n", cudaMalloc(&memory, 4096));
    return 0;
}
