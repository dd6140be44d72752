#include "cli/cli.h"

#define LIBRARY "libcutrace.so"

/* The folder that holds the library: this program's own, or the lib beside its bin. */
static char *find_library_folder(void)
{
    static const char *const places[] = {"", "../lib/"};
    char *self = realpath("/proc/self/exe", NULL), *found = NULL;
    for (size_t i = 0; self && !found && i < COUNT_OF(places); i++) {
        struct buffer path = {0};
        buffer_printf(&path, "%.*s%s" LIBRARY, (int)(path_leaf(self) - self), self, places[i]);
        found = realpath(buffer_string(&path), NULL);
        vec_free(&path);
    }
    free(self);
    if (found)
        *strrchr(found, '/') = '\0';
    return found;
}

static void prepend(const char *variable, const char *folder, const char *file)
{
    const char *old = getenv(variable);
    struct buffer value = {0};
    buffer_printf(&value, "%s%s%s%s%s", folder, *folder && *file ? "/" : "", file,
                  old && *old ? ":" : "", old ? old : "");
    setenv(variable, buffer_string(&value), 1);
    vec_free(&value);
}

int cli_preload(void)
{
    char *folder = find_library_folder();
    int status = EXIT_DONE;
    if (!folder) {
        status = cli_error("cannot find " LIBRARY " beside this program, or in ../lib");
    } else if (strpbrk(folder, ":;")) {
        status = cli_error("the loader cannot take a path with a colon or a semicolon: %s", folder);
    } else if (strchr(folder, ' ')) { /* which separates names in LD_PRELOAD */
        prepend("LD_LIBRARY_PATH", folder, "");
        prepend("LD_PRELOAD", "", LIBRARY);
    } else {
        prepend("LD_PRELOAD", folder, LIBRARY);
    }
    free(folder);
    return status;
}
