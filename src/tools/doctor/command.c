#include "tools/doctor/command.h"

#include "tools/doctor/doctor.h"
#include "tools/output/progress.h"
#include "tools/run/command.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

void doctor_say(struct buffer *out, int indent, const char *fix, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    char *text = memory_format(format, values);
    va_end(values);
    buffer_printable(out, text, strlen(text));
    free(text);
    buffer_printf(out, "\n");
    if (fix)
        buffer_printf(out, "%*sFix: %s\n", indent, "", fix);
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
    char *folders = memory_strdup(search ? search : "/bin:/usr/bin"), *rest = folders;
    struct buffer path = {0};
    for (const char *folder; !path.count && (folder = strsep(&rest, ":"));) {
        buffer_printf(&path, "%s/%s", *folder ? folder : ".", name);
        if (!is_executable(buffer_string(&path)))
            vec_free(&path);
    }
    free(folders);
    return (char *)path.items;
}

static void run_probes(struct examination *examination)
{
    doctor_run(&examination->driver, "/proc/self/exe", false, "--probe-driver");
    if (!examination->interpreter)
        return;
    doctor_run(&examination->python, examination->interpreter, true, "interpreter");
    if (probe_fact(&examination->python, "has-torch"))
        doctor_run(&examination->torch, examination->interpreter, true, "torch");
}

static int examine(const char *interpreter, uint64_t timeout_us)
{
    struct examination examination = {.interpreter = interpreter,
                                      .parts_off = parts_off_setting(NULL)};
    struct buffer out = {0}, notes = {0};
    if (preload_recorder() != EXIT_DONE)
        return EXIT_BAD_INPUT;
    if (!doctor_open(timeout_us))
        return print_error("cannot make a temporary folder: %s; TMPDIR says where",
                           strerror(errno));
    progress_show("trying the driver, Python and PyTorch", 0, 0);
    run_probes(&examination);
    doctor_close();

    doctor_describe_machine(&out, &examination);
    doctor_judge_layers(&out, &examination);
    doctor_note_frameworks(&notes, &examination);
    doctor_note_settings(&notes);
    buffer_printf(&out, "%s", notes.count ? "\n" : "");
    print_unstyled(&out);
    print_unstyled(&notes);
    probe_free(&examination.driver);
    probe_free(&examination.python);
    probe_free(&examination.torch);
    return EXIT_DONE;
}

int doctor_command(const char *python, uint64_t timeout_us)
{
    char *interpreter = find_program(python ? python : "python3");
    if (!interpreter && python)
        return print_error("cannot find a program named \"%s\"", python);
    if (!interpreter)
        interpreter = find_program("python");
    int status = examine(interpreter, timeout_us);
    free(interpreter);
    return status;
}
