/* A program with no CUDA of its own, which loads and asks for things as its arguments say:
 *
 *   local LIBRARY, global LIBRARY, close LIBRARY    dlopen and dlclose
 *   call LIBRARY FUNCTION TEXT                      calls FUNCTION(TEXT); "" is the global scope
 *   probe NAME                                      looks a name up in every scope
 *   ledger                                          prints the ledger
 *   _exit                                           ends with no exit handlers */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ledger_line.h"
#include "probe.h"

static void *checked(void *result)
{
    if (!result) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    return result;
}

static void *find(const char *path, const char *name)
{
    void *library = checked(dlopen(*path ? path : NULL, RTLD_NOW | RTLD_NOLOAD));
    void *function = checked(dlsym(library, name));
    dlclose(library);
    return function;
}

static void close_library(const char *path)
{
    void *library = checked(dlopen(path, RTLD_NOW | RTLD_NOLOAD));
    dlclose(library);
    dlclose(library);
    printf("still loaded: %d\n", dlopen(path, RTLD_NOW | RTLD_NOLOAD) != NULL);
}

int main(int argc, char **argv)
{
    for (char **word = argv + 1; word < argv + argc; word++) {
        if (strcmp(*word, "local") == 0) {
            checked(dlopen(*++word, RTLD_LAZY));
        } else if (strcmp(*word, "global") == 0) {
            checked(dlopen(*++word, RTLD_LAZY | RTLD_GLOBAL));
        } else if (strcmp(*word, "close") == 0) {
            close_library(*++word);
        } else if (strcmp(*word, "call") == 0) {
            ((void (*)(const char *))find(word[1], word[2]))(word[3]);
            word += 3;
        } else if (strcmp(*word, "probe") == 0) {
            probe_scopes(*++word);
        } else if (strcmp(*word, "ledger") == 0) {
            print_ledger(find("libcuda.so.1", "cusim_ledger"), 1);
        } else if (strcmp(*word, "_exit") == 0) {
            _exit(0);
        } else {
            return 2;
        }
    }
    return 0;
}
