#include "recorder/shared/settings.h"

#include "recorder/loader/mode.h"
#include "recorder/shared/printer.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

/* A relative folder means the one where the process started, wherever it has gone since. */
static char first_folder[PATH_MAX];

__attribute__((constructor)) static void remember_folder(void)
{
    int job_errno = errno;
    if (library_mode() != MODE_RECORDER || !getcwd(first_folder, sizeof first_folder))
        *first_folder = '\0';
    errno = job_errno;
}

bool settings_allow(enum part part)
{
    enum { READ = 1u << PARTS };
    static _Atomic unsigned off;
    if (!off)
        off = parts_off_setting(NULL) | READ;
    return !(off >> part & 1);
}

struct settings settings_read(void)
{
    struct buffer problem = {0};
    parts_off_setting(&problem);
    if (problem.count)
        say("%s; ignoring it", buffer_string(&problem));
    problem.count = 0;
    uint64_t size = trace_size_setting(&problem);
    if (problem.count)
        say("%s; using 64M", buffer_string(&problem));
    vec_free(&problem);
    /* Another library's constructor may allocate before ours has run. */
    if (!*first_folder)
        remember_folder();
    return (struct settings){trace_folder_setting(*first_folder ? first_folder : NULL), size};
}
