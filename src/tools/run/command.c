#include "tools/run/command.h"

#include "tools/output/print.h"
#include "trace/settings.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define RECORDER_FILE "libcutrace.so"

/* The folder that holds the library: this program's own, or one beside its bin. The caller frees
 * it. Says why, and returns NULL, if there is none that the loader can use. */
static char *find_library_folder(void)
{
    static const char *const places[] = {"", "../lib/", "../libexec/"};
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    char *folder = NULL;
    for (size_t i = 0; self && !folder && i < COUNT_OF(places); i++) {
        AUTO_FREE char *path =
            memory_printf("%.*s%s" RECORDER_FILE, (int)(path_leaf(self) - self), self, places[i]);
        folder = realpath(path, NULL);
    }
    if (folder)
        *strrchr(folder, '/') = '\0';
    if (!folder)
        print_error("cannot find " RECORDER_FILE
                    " beside this program, in ../lib or in ../libexec");
    else if (strpbrk(folder, ":;"))
        print_error("the loader cannot take a path with a colon or a semicolon: %s", folder);
    else
        return folder;
    free(folder);
    return NULL;
}

static void prepend(const char *variable, const char *folder, const char *file)
{
    const char *old = getenv(variable);
    AUTO_FREE char *value =
        memory_printf("%s%s%s%s", folder, file, old && *old ? ":" : "", old ? old : "");
    setenv(variable, value, 1);
}

int preload_recorder(void)
{
    AUTO_FREE char *folder = find_library_folder();
    if (!folder)
        return EXIT_BAD_INPUT;
    if (strchr(folder, ' ')) { /* which separates names in LD_PRELOAD */
        prepend("LD_LIBRARY_PATH", folder, "");
        prepend("LD_PRELOAD", "", RECORDER_FILE);
    } else {
        prepend("LD_PRELOAD", folder, "/" RECORDER_FILE);
    }
    return EXIT_DONE;
}

int lib_path_command(void)
{
    AUTO_FREE char *folder = find_library_folder();
    if (!folder)
        return EXIT_BAD_INPUT;
    /* The loader would split such a path, and start the job unrecorded. */
    if (strchr(folder, ' '))
        return print_error("LD_PRELOAD cannot take a path with a space: %s; use cutrace run",
                           folder);
    printf("%s/" RECORDER_FILE "\n", folder);
    return EXIT_DONE;
}

/* Every process of the job writes to one folder, wherever it starts. */
static void make_folder_absolute(void)
{
    AUTO_FREE char *here = getcwd(NULL, 0), *folder = trace_folder_setting(here);
    setenv("CUTRACE_DIR", folder, 1);
}

static void name_job(void)
{
    /* With one cutrace run for each rank or node, the launcher's name is what they share. */
    static const char *const launcher_variables[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK",
                                                     "SLURM_STEP_ID", "CUTRACE_JOB"};
    for (size_t i = 0; i < COUNT_OF(launcher_variables); i++) {
        const char *value = getenv(launcher_variables[i]);
        if (value && *value)
            return;
    }
    char name[64];
    time_t now = time(NULL);
    size_t length = strftime(name, sizeof name, "run-%Y%m%d-%H%M%S", localtime(&now));
    snprintf(name + length, sizeof name - length, "-%d", getpid());
    setenv("CUTRACE_JOB", name, 1);
}

int check_settings(void)
{
    AUTO_FREE struct buffer problem = {0}, part = {0};
    trace_size_setting(&problem);
    if (problem.count)
        return print_error("%s", buffer_string(&problem));
    parts_off_setting(&part);
    struct suggestion near = {.typed = buffer_string(&part)};
    for (size_t i = 0; i < PARTS; i++)
        suggestion_consider(&near, part_names[i]);
    if (near.best)
        return print_error(UNKNOWN_PART "; did you mean %s?", near.typed, near.best);
    return part.count ? print_error(UNKNOWN_PART, near.typed) : EXIT_DONE;
}

int run_command(char **words)
{
    if (check_settings() != EXIT_DONE || preload_recorder() != EXIT_DONE)
        return EXIT_BAD_INPUT;
    make_folder_absolute();
    name_job();
    execvp(*words, words);
    int error = errno;
    print_error("cannot run %s: %s", *words, strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}
