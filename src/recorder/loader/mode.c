#include "recorder/loader/mode.h"

#include "recorder/loader/link_map.h"
#include "recorder/loader/sanitizer.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

HOT_DATA _Atomic enum mode settled_mode;

static const char *missing_import;
static bool has_earlier_copy;

bool library_is_cutrace(const struct link_map *library)
{
    return dynamic_same_name(dynamic_soname(library), "libcutrace.so");
}

/* The build makes every import weak; see scripts/packaging/weaken-imports.c. */
static void check_import(const struct import *import, const void *context UNUSED)
{
    if (import->was_linked && !*import->slot)
        missing_import = import->name;
}

/* The first copy hides the others itself, since those of an old release would record. */
static enum mode choose_mode(void)
{
    const struct link_map *ours = libraries_ours();
    for (const struct link_map *earlier = ours->l_prev; earlier; earlier = earlier->l_prev)
        has_earlier_copy |= library_is_cutrace(earlier);
    for (const struct link_map *later = ours->l_next; later; later = later->l_next)
        if (!has_earlier_copy && library_is_cutrace(later))
            patch_hide_exports(later);
    dynamic_each_import(ours, check_import, NULL);
    if (has_earlier_copy || missing_import)
        patch_hide_exports(ours);
    if (missing_import)
        return MODE_OTHER_LIBC;
    sanitizer_bypass_in_recorder();
    return has_earlier_copy ? MODE_LATER_COPY : MODE_RECORDER;
}

enum mode mode_settle(void)
{
    enum { MOST_YIELDS = 100000 };
    int job_errno = errno;
    enum mode open = MODE_OPEN;
    if (atomic_compare_exchange_strong(&settled_mode, &open, MODE_SETTLING))
        settled_mode = choose_mode();
    /* Not for ever: this may be a signal handler on the very thread that settles. */
    for (int i = 0; i < MOST_YIELDS && settled_mode == MODE_SETTLING; i++)
        syscall(SYS_sched_yield);
    errno = job_errno;
    return settled_mode;
}

const char *mode_missing_import(void)
{
    return has_earlier_copy ? NULL : missing_import;
}
