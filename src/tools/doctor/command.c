/* Finds the interpreter, runs the probes, and prints the findings. */
#include "tools/run/command.h"
#include "tools/doctor/doctor.h"
#include "tools/output/print.h"
#include "tools/output/render.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

void doctor_add_finding(struct text *out, int indent, const char *fix, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    AUTO_FREE char *text = memory_format(format, values);
    va_end(values);
    buffer_printable(&out->plain, text, strlen(text));
    text_add(out, "\n");
    if (!fix)
        return;
    text_add(out, "%*s", indent, "");
    text_styled(out, STYLE_GOOD, "Fix:");
    text_add(out, " %s\n", fix);
}

static bool is_executable(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

/* Where a shell would find `name`, or NULL. */
static char *find_program(const char *name)
{
    if (strchr(name, '/'))
        return is_executable(name) ? memory_strdup(name) : NULL;
    const char *search = getenv("PATH");
    AUTO_FREE char *folders = memory_strdup(search ? search : "/bin:/usr/bin");
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        char *path = memory_printf("%s/%s", *folder ? folder : ".", name);
        if (is_executable(path))
            return path;
        free(path);
    }
    return NULL;
}

static void print_findings(const struct probes *probes)
{
    CLEANUP(text_free) struct text out = {0}, notes = {0};
    doctor_describe_machine(&out, probes);
    doctor_judge_layers(&out, probes);
    doctor_add_notes(&notes, probes);
    text_add(&out, "%s%p", notes.plain.count ? "\n" : "", &notes);
    print_text(&out);
}

int doctor_command(const char *python, uint64_t timeout_us)
{
    AUTO_FREE char *interpreter = find_program(python ? python : "python3");
    if (!interpreter && python)
        return print_error("cannot find a program named \"%s\"", python);
    if (!interpreter)
        interpreter = find_program("python");
    struct probes probes = {.interpreter = interpreter};
    if (preload_recorder() != EXIT_DONE)
        return EXIT_BAD_INPUT;
    if (!probes_begin(timeout_us))
        return print_error("cannot make a temporary folder: %s; TMPDIR says where",
                           strerror(errno));
    progress_show("trying the driver, Python and PyTorch", 0, 0);
    probe_run(&probes.driver, NULL, "--probe-driver");
    if (interpreter)
        probe_run(&probes.python, interpreter, "interpreter");
    if (probe_fact(&probes.python, "has-torch"))
        probe_run(&probes.torch, interpreter, "torch");
    probes_end();
    print_findings(&probes);
    probe_free(&probes.driver);
    probe_free(&probes.python);
    probe_free(&probes.torch);
    return EXIT_DONE;
}
