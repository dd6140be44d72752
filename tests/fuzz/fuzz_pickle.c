/* Any bytes as a PyTorch snapshot. What the reader accepts must give a trace that opens whole, and
 * whose events agree with their own totals. */
#include "exercise.h"

#include "base/host.h"
#include "tools/input/trace.h"
#include "tools/pickle/import.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static void require_sound(const struct buffer *bytes)
{
    char path[32];
    int fd = memfd_create("trace", MFD_CLOEXEC);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct trace trace;
    if (file_write_at(fd, bytes->items, bytes->count, 0) || trace_load(&trace, path, NULL) ||
        trace.damage || !coverage_is_exact(&trace.model.coverage))
        abort();
    trace_close(&trace);
    close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer trace = {0}, problem = {0};
    if (snapshot_import(&trace, data, size, "rank1.pickle", &problem)) {
        require_sound(&trace);
        exercise(trace.items, trace.count);
    } else {
        char *printable = printable_copy(buffer_string(&problem));
        if (!problem.count || strlen(printable) != problem.count)
            abort();
        free(printable);
    }
    vec_free(&trace);
    vec_free(&problem);
    return 0;
}
