/* The CUSIM_* variables. A bad value ends the process: a test that ran on a default which it did
 * not ask for would prove nothing. */
#include <ctype.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../entry_points.h"
#include "driver.h"

enum { MAX_FAILURES = 32 };

struct failure {
    char function[64];
    uint64_t failing_call, calls;
    CUresult error;
};

static struct settings current;
static struct failure failures[MAX_FAILURES];
static int failure_count;

void die(const char *subject, const char *problem)
{
    fprintf(stderr, "simulated device: %s: %s\n", subject, problem);
    _exit(2);
}

static bool take_number(const char **text, uint64_t *number)
{
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    int job_errno = errno; /* the tests check that a call leaves it alone */
    errno = 0;
    *number = strtoull(*text, &end, 10);
    *text = end;
    bool fits = errno == 0;
    errno = job_errno;
    return fits;
}

static bool take_char(const char **text, char wanted)
{
    if (toupper((unsigned char)**text) != wanted)
        return false;
    ++*text;
    return true;
}

static uint64_t read_amount(const char *variable, uint64_t fallback, uint64_t most)
{
    const char *text = getenv(variable);
    if (!text || !*text)
        return fallback;
    uint64_t number = 0;
    bool valid = take_number(&text, &number);
    int shift = take_char(&text, 'K')   ? 10
                : take_char(&text, 'M') ? 20
                : take_char(&text, 'G') ? 30
                                        : 0;
    if (!valid || *text)
        die(variable, "expected a whole number, with K, M or G if it is a size");
    if (number > most >> shift)
        die(variable, "too large");
    return number << shift;
}

static bool read_choice(const char *variable, const char *off, const char *on)
{
    const char *text = getenv(variable);
    if (!text || !*text || strcmp(text, off) == 0)
        return false;
    if (strcmp(text, on) != 0) {
        char problem[64];
        snprintf(problem, sizeof problem, "expected %s or %s", off, on);
        die(variable, problem);
    }
    return true;
}

static bool take_failure(const char **text, struct failure *failure)
{
    size_t length = strcspn(*text, ":,");
    if (length == 0 || length >= sizeof failure->function)
        return false;
    memcpy(failure->function, *text, length);
    *text += length;

    uint64_t error = CUDA_ERROR_OUT_OF_MEMORY;
    if (!take_char(text, ':') || !take_number(text, &failure->failing_call))
        return false;
    if (take_char(text, ':') && !take_number(text, &error))
        return false;
    failure->error = (CUresult)error;
    return failure->failing_call > 0 && (!**text || take_char(text, ','));
}

static void read_failures(void)
{
    for (const char *text = getenv("CUSIM_FAIL"); text && *text;)
        if (failure_count == MAX_FAILURES || !take_failure(&text, &failures[failure_count++]))
            die("CUSIM_FAIL", "expected a short list of FUNCTION:N or FUNCTION:N:CODE");
}

/* As in CUDA, the list ends at the first entry that names no GPU. */
static void read_visible_gpus(void)
{
    const char *text = getenv("CUDA_VISIBLE_DEVICES");
    while (current.visible_count < current.gpu_count) {
        uint64_t gpu = current.visible_count;
        if (text) {
            if (!take_number(&text, &gpu) || gpu >= (uint64_t)current.gpu_count)
                return;
            take_char(&text, ',');
        }
        current.visible_gpus[current.visible_count++] = (int)gpu;
    }
}

static void read_settings(void)
{
    const uint64_t most_bytes = MIB * MIB;
    const char *ledger = getenv("CUSIM_LEDGER");
    current.version = (int)read_amount("CUSIM_DRIVER_VERSION", CUSIM_CUDA_VERSION, INT32_MAX);
    current.gpu_count = (int)read_amount("CUSIM_GPUS", 1, CUSIM_MAX_GPUS);
    current.capacity = read_amount("CUSIM_CAPACITY", 80 * 1024 * MIB, most_bytes);
    current.context_bytes = read_amount("CUSIM_CONTEXT", 300 * MIB, most_bytes);
    current.module_bytes = read_amount("CUSIM_MODULE", 2 * MIB, most_bytes);
    current.kernel_bytes = read_amount("CUSIM_KERNEL", 2 * MIB, most_bytes);
    current.page_cache_bytes = read_amount("CUSIM_PAGE_CACHE", 0, current.capacity);
    current.process_limit = read_amount("CUSIM_PROCESS_LIMIT", most_bytes, most_bytes);
    current.integrated = read_choice("CUSIM_INTEGRATED", "0", "1");
    current.mig = read_choice("CUSIM_MIG", "0", "1");
    current.sandboxed = read_choice("CUSIM_NVML", "processes", "summed");
    current.event_delay = read_amount("CUSIM_EVENT_DELAY", 0, UINT64_MAX);
    current.ledger_path = ledger && *ledger ? strdup(ledger) : NULL;
    read_failures();
}

const struct settings *settings(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return &current;
}

void settings_choose_visible_gpus(void)
{
    settings();
    current.visible_count = 0;
    read_visible_gpus();
}

/* A rule for cuMemAlloc covers cuMemAlloc_v2, but not cuMemAllocAsync. */
static bool names_function(const struct failure *failure, const char *function)
{
    size_t length = strlen(failure->function);
    return strncmp(function, failure->function, length) == 0 &&
           (function[length] == '\0' || function[length] == '_');
}

CUresult settings_injected_failure(const char *function)
{
    settings();
    CUresult error = CUDA_SUCCESS;
    for (struct failure *failure = failures; failure < failures + failure_count; failure++)
        if (names_function(failure, function) && ++failure->calls == failure->failing_call)
            error = failure->error;
    return error;
}
