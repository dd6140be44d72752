#include "tools/doctor/doctor.h"

#include "base/units.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OPTION_TIMEOUT = OPTION_OWN, OPTION_PROBE, DEFAULT_TIMEOUT_US = 120000000 };

void doctor_say(struct buffer *out, int indent, const char *fix, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    cli_append_printable(out, format, values);
    va_end(values);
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
    if (cli_preload() != EXIT_DONE)
        return EXIT_BAD_INPUT;
    if (!doctor_open(timeout_us))
        return cli_error("cannot make a temporary folder: %s; TMPDIR says where", strerror(errno));
    progress_show("trying the driver, Python and PyTorch", 0, 0);
    run_probes(&examination);
    doctor_close();

    doctor_describe_machine(&out, &examination);
    doctor_judge_layers(&out, &examination);
    doctor_note_frameworks(&notes, &examination);
    doctor_note_settings(&notes);
    buffer_printf(&out, "%s", notes.count ? "\n" : "");
    cli_print(&out);
    cli_print(&notes);
    probe_free(&examination.driver);
    probe_free(&examination.python);
    probe_free(&examination.torch);
    return EXIT_DONE;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        {"timeout", required_argument, NULL, OPTION_TIMEOUT},
        {"probe-driver", no_argument, NULL, OPTION_PROBE},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    uint64_t timeout_us = DEFAULT_TIMEOUT_US;
    for (int option; (option = cli_next_option(&doctor_command, argc, argv, ":h", options)) >= 0;) {
        if (option == OPTION_PROBE)
            return doctor_probe_driver();
        if (!parse_duration(optarg, &timeout_us) || !timeout_us)
            return cli_error("--timeout takes a time such as 30 or 5min, not \"%s\"", optarg);
    }
    if (argc - optind > 1)
        return cli_error("doctor takes one PYTHON at most; see cutrace doctor --help");
    char *interpreter = find_program(optind < argc ? argv[optind] : "python3");
    if (!interpreter && optind < argc)
        return cli_error("cannot find a program named \"%s\"", argv[optind]);
    if (!interpreter)
        interpreter = find_program("python");
    int status = examine(interpreter, timeout_us);
    free(interpreter);
    return status;
}

const struct command doctor_command = {
    "doctor",
    "say what will be recorded here, and how to fix what will not",
    "usage: cutrace doctor [--timeout TIME] [PYTHON]\n"
    "\n"
    "Tries the driver, Python and PyTorch under the recorder, with this environment's settings.\n"
    "Each try briefly takes a CUDA context and a few MiB on the first visible GPU.\n"
    "\n"
    "  --timeout TIME   how long each try may take (120 seconds)\n"
    "\n"
    "PYTHON is the interpreter that your job uses; the default is python3, or else python.\n"
    "The exit status is 0 whatever it finds.\n"
    "\n"
    "example: cutrace doctor .venv/bin/python\n",
    run,
};
