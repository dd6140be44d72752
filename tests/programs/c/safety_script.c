/* Does what its arguments say, in order. Each is a step's name, or NAME=NUMBER. */
#include "safety.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum { OWN_FILES = 800 };

OWN_FRAME static void keep(size_t count)
{
    for (size_t i = 0; i < count; i++)
        allocate(1 + random() % 4096);
}

OWN_FRAME static void keep_by_new_stacks(size_t count)
{
    for (size_t i = 0; i < count; i++)
        allocate_by_path(1 + random() % 4096, (unsigned)i, 17);
}

/* These two allocate with the same stack pointer. */
OWN_FRAME static void first_twin(size_t bytes)
{
    MUST(allocate(bytes));
}

OWN_FRAME static void second_twin(size_t bytes)
{
    MUST(allocate(bytes));
}

OWN_FRAME static void churn(size_t count)
{
    for (size_t i = 0; i < count; i++)
        release(allocate(1 + random() % 1000000));
}

/* The n-th failure of the run asks for 1 TiB and n bytes. */
OWN_FRAME static void run_out(size_t count)
{
    static size_t failures;
    void *block;
    for (size_t i = 0; i < count; i++)
        MUST(cudaMalloc(&block, ((size_t)1 << 40) + ++failures) == 2);
}

static void change_folder(UNUSED size_t number)
{
    MUST((mkdir("elsewhere", 0700), chdir("elsewhere")) == 0);
}

static void remove_traces(UNUSED size_t number)
{
    MUST(system("rm -rf cutrace-out") == 0);
}

/* Stops sooner if the disk is full. */
static void fill_disk(size_t mebibytes)
{
    static char zeros[1 << 20];
    int fd = open("small/filler", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    while (mebibytes-- && write(fd, zeros, sizeof zeros) > 0)
        continue;
}

static void limit_files(size_t bytes)
{
    MUST(setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, bytes}) == 0);
}

/* Closes every descriptor from `first` on, and gives the numbers to one file of its own. */
static void take_descriptors(size_t first)
{
    for (int fd = (int)first; fd < 1024; fd++)
        close(fd);
    for (int i = 0; i < OWN_FILES; i++)
        MUST(open("own-file", O_RDWR | O_CREAT | O_CLOEXEC, 0600) >= 0);
}

static void break_stderr(UNUSED size_t number)
{
    int ends[2];
    signal(SIGPIPE, SIG_DFL);
    MUST(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0 && close(ends[0]) == 0);
}

/* See safety/scarce_memory.c. */
static void stall_recorder(size_t on)
{
    MUST((on ? mkdir("stall", 0700) : rmdir("stall")) == 0);
}

static void wait_for_input(UNUSED size_t number)
{
    print_ledger();
    MUST(getchar() != EOF);
}

static void die(UNUSED size_t number)
{
    print_ledger();
    MUST(kill(getpid(), SIGKILL) == 0);
}

static void quit(UNUSED size_t number)
{
    print_ledger();
    _exit(0);
}

static const struct {
    const char *name;
    void (*run)(size_t number);
} steps[] = {
    {"keep", keep},
    {"stacks", keep_by_new_stacks},
    {"first-twin", first_twin},
    {"second-twin", second_twin},
    {"churn", churn},
    {"oom", run_out},
    {"chdir", change_folder},
    {"remove-traces", remove_traces},
    {"fill-disk", fill_disk},
    {"limit-files", limit_files},
    {"take-descriptors", take_descriptors},
    {"break-stderr", break_stderr},
    {"stall", stall_recorder},
    {"wait", wait_for_input},
    {"die", die},
    {"quit", quit},
};

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        char *number = argv[i], *name = strsep(&number, "=");
        size_t step = 0;
        while (strcmp(steps[step].name, name) != 0)
            MUST(++step < COUNT_OF(steps));
        steps[step].run(number ? strtoull(number, NULL, 10) : 1);
    }
    print_ledger();
    return 0;
}
