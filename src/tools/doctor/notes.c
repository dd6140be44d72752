/* The notes below doctor's table of layers: frameworks whose memory pools hide their arrays, bad
 * settings, and a folder that cannot take traces. */
#include "tools/doctor/doctor.h"

#include "base/host.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define note(out, fix, ...)                                        \
    (text_styled(out, STYLE_WARNING, "Note:"), text_add(out, " "), \
     doctor_add_finding(out, (int)strlen("Note: "), fix, __VA_ARGS__))

static const struct framework {
    const char *fact, *name;
    const char *variable, *value; /* that makes each array a driver call, if one does */
    const char *fix;
} frameworks[] = {
    {"has-jax", "JAX", "XLA_PYTHON_CLIENT_ALLOCATOR", "platform",
     "XLA_PYTHON_CLIENT_ALLOCATOR=platform shows each array, and is slower"},
    {"has-tensorflow", "TensorFlow", "TF_GPU_ALLOCATOR", "cuda_malloc",
     "TF_GPU_ALLOCATOR=cuda_malloc shows each tensor, and is slower"},
    {"has-cupy", "CuPy", NULL, NULL,
     "cupy.cuda.set_allocator(None) shows each array, and is slower"},
};

static void note_frameworks(struct text *out, const struct probes *probes)
{
    for (size_t i = 0; i < COUNT_OF(frameworks); i++) {
        const struct framework *framework = &frameworks[i];
        const char *setting = framework->variable ? getenv(framework->variable) : NULL;
        if (probe_fact(&probes->python, framework->fact) &&
            !(setting && starts_with(setting, framework->value)))
            note(out, framework->fix,
                 "%s is installed. Its pool is recorded, but what is inside it is hidden.",
                 framework->name);
    }
}

static void note_unknown_variables(struct text *out)
{
    static const char known[] =
        "CUTRACE_DIR CUTRACE_SIZE CUTRACE_OFF CUTRACE_JOB CUTRACE_OWN_CODE CUTRACE_DEBUG_PATH";
    for (char **entry = environ; *entry; entry++) {
        AUTO_FREE char *name = memory_printf("%.*s", (int)strcspn(*entry, "="), *entry);
        if (starts_with(name, "CUTRACE_") && !is_among(name, known))
            note(out,
                 "the settings are CUTRACE_DIR, CUTRACE_SIZE, CUTRACE_OFF, CUTRACE_JOB, "
                 "CUTRACE_OWN_CODE and CUTRACE_DEBUG_PATH",
                 "%s is no setting, and is ignored.", name);
    }
}

/* A nameless file where the recorder would first write: in `folder`, or in as much of it as
 * exists. Returns its descriptor, or -errno. */
static int try_writing(const char *folder)
{
    AUTO_FREE struct buffer path = {0};
    struct stat entry;
    buffer_printf(&path, "%s", folder);
    while (path.count && lstat(buffer_string(&path), &entry) < 0 && errno == ENOENT) {
        const char *text = buffer_string(&path), *slash = strrchr(text, '/');
        path.count = slash ? (size_t)(slash - text) : 0;
    }
    buffer_printf(&path, "%s/.cutrace-doctor-XXXXXX", path.count || *folder == '/' ? "" : ".");
    int fd = mkostemp((char *)buffer_string(&path), O_CLOEXEC);
    if (fd < 0)
        return -errno;
    unlink(buffer_string(&path));
    int error = file_write_at(fd, "", 1, 0);
    if (error)
        close(fd);
    return error ? error : fd;
}

static void note_folder(struct text *out)
{
    AUTO_FREE char *here = getcwd(NULL, 0), *folder = trace_folder_setting(here);
    AUTO_FREE char *own = trace_folder_of_own(folder);
    int fd = try_writing(own ? own : folder);
    if (fd < 0)
        note(out, "set CUTRACE_DIR to a folder that the job can write to",
             "Traces cannot be written to %s: %s.", folder, strerror(-fd));
    else if (filesystem_spare_bytes(fd) < TRACE_MIN_SIZE)
        note(out, "free some room, or set CUTRACE_DIR to a folder on another disk",
             "The disk of %s is nearly full, so a trace will not grow there.", folder);
    if (fd >= 0)
        close(fd);
}

void doctor_add_notes(struct text *out, const struct probes *probes)
{
    AUTO_FREE struct buffer problem = {0}, part = {0};
    note_frameworks(out, probes);
    trace_size_setting(&problem);
    if (problem.count)
        note(out, "correct it, or unset it for 64M", "%s.", buffer_string(&problem));
    parts_off_setting(&part);
    if (part.count)
        note(out, "correct it, or unset it to record everything", UNKNOWN_PART ".",
             buffer_string(&part));
    note_unknown_variables(out);
    note_folder(out);
}
