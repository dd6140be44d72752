/* Prints what dlsym and dlerror answer to the binary that includes this. */
#pragma once

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

/* The message's first word is left out: it names the library that asked. */
static inline void probe_scope(const char *label, void *scope, const char *name)
{
    dlsym(RTLD_DEFAULT, "an_earlier_failure");
    errno = EXDEV;
    void *found = dlsym(scope, name);
    int error = errno;
    const char *message = dlerror();
    printf("%s %s errno=%d%s", label, found ? "found" : "missing", error,
           message ? strchr(message, ' ') : "");
    printf(" %s\n", dlerror() ? "twice" : "once");
}

static inline void probe_scopes(const char *name)
{
    probe_scope("default", RTLD_DEFAULT, name);
    probe_scope("next", RTLD_NEXT, name);
    probe_scope("program", dlopen(NULL, RTLD_LAZY), name);
    probe_scope("libc", dlopen("libc.so.6", RTLD_LAZY), name);
}
