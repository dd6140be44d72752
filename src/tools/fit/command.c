#include "tools/fit/fit.h"

#include "base/units.h"
#include "tools/common/load.h"
#include "tools/fit/ranks.h"
#include "tools/trials/trials.h"

#include <ctype.h>
#include <dirent.h>
#include <unistd.h>

#define EXAMPLE "cutrace fit --sizes 2,3,4 -- python train.py --batch-size " SIZE_PLACEHOLDER

/* Two sizes give a line, and the third shows whether the job follows it. */
enum { FEWEST_TRIALS = 3 };

typedef VEC(struct sized_job) job_list;

bool fit_read_sizes(struct fit_options *options, const char *text)
{
    static const char separators[] = ", ;\t\r\n\"'[]()";
    options->sizes.count = 0;
    for (const char *at = text; *(at += strspn(at, separators));) {
        char *end = NULL;
        uint64_t size = strtoull(at, &end, 10);
        if (!isdigit((unsigned char)*at) || !strchr(separators, *end) || !size ||
            size > LARGEST_JOB_SIZE) {
            print_error("--sizes takes whole numbers from 1 up, such as 2,3,4, not \"%s\"", text);
            return false;
        }
        vec_each (earlier, &options->sizes) {
            if (*earlier == size) {
                print_error("--sizes has %" PRIu64 " twice", size);
                return false;
            }
        }
        *vec_push(&options->sizes) = size;
        at = end;
    }
    bool is_valid = options->sizes.count >= FEWEST_TRIALS && options->sizes.count <= MAX_TRIALS;
    if (!is_valid)
        print_error("--sizes takes from three to eight sizes with commas between them, such as "
                    "2,3,4; a length needs four");
    return is_valid;
}

static int smallest_first(const void *left, const void *right)
{
    return compare_u64(((const struct sized_job *)left)->size,
                       ((const struct sized_job *)right)->size);
}

static void add_job(job_list *jobs, uint64_t size, const char *folder)
{
    *vec_push(jobs) = (struct sized_job){
        size, .path = memory_printf("%s/" TRIAL_PREFIX "%" PRIu64, folder, size)};
}

static void drop_jobs(job_list *jobs, size_t kept)
{
    while (jobs->count > kept) {
        free(jobs->items[--jobs->count].path);
        job_free(&jobs->items[jobs->count].job);
    }
}

static void jobs_free(job_list *jobs)
{
    drop_jobs(jobs, 0);
    vec_free(jobs);
}

/* Smallest first, and no further than the first that runs out. */
static bool run_trials(job_list *jobs, const struct fit_options *options, char **words,
                       const char *folder)
{
    static const uint64_t usual[] = {2, 3, 4};
    for (size_t i = 0; i < max_u64(options->sizes.count, COUNT_OF(usual)); i++)
        add_job(jobs, options->sizes.count ? options->sizes.items[i] : usual[i], folder);
    vec_sort(jobs, smallest_first);
    for (size_t i = 0; i < jobs->count; i++) {
        const struct sized_job *job = &jobs->items[i];
        enum trial_end end = trial_run(words, job->size, job->path, options->steps);
        if (end == TRIAL_FAILED)
            return false;
        if (end == TRIAL_RAN_OUT)
            drop_jobs(jobs, i + 1);
        /* Someone whose batch of 4 has just run out still gets an answer. */
        if (end == TRIAL_RAN_OUT && !options->sizes.count && i == COUNT_OF(usual) - 1)
            add_job(jobs, 1, folder);
    }
    return true;
}

/* The folder that an earlier `fit` has left. */
static void list_trials(job_list *jobs, const char *folder)
{
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        char *end = NULL;
        uint64_t size = starts_with(entry->d_name, TRIAL_PREFIX)
                            ? strtoull(entry->d_name + strlen(TRIAL_PREFIX), &end, 10)
                            : 0;
        if (size && size <= LARGEST_JOB_SIZE && !*end && jobs->count < MAX_TRIALS)
            add_job(jobs, size, folder);
    }
    if (entries)
        closedir(entries);
}

static bool list_paths(job_list *jobs, const struct fit_options *options, char **paths)
{
    size_t count = 0;
    while (paths[count])
        count++;
    for (size_t i = 0; count == 1 && i < options->sizes.count; i++)
        add_job(jobs, options->sizes.items[i], *paths);
    if (count == 1 && !options->sizes.count)
        list_trials(jobs, *paths);
    if (!jobs->count && count != options->sizes.count) {
        print_error("give --sizes and a PATH for each size, or a command, as in: " EXAMPLE);
        return false;
    }
    for (size_t i = 0; count > 1 && i < count; i++)
        *vec_push(jobs) =
            (struct sized_job){options->sizes.items[i], .path = memory_strdup(paths[i])};
    return true;
}

/* Sorts them, and leaves only those before the first to have run out, whose size is `ran_out`. */
static bool load_jobs(job_list *jobs, struct job_request request, uint64_t *ran_out)
{
    vec_sort(jobs, smallest_first);
    for (size_t i = 0; i < jobs->count; i++) {
        struct sized_job *sized = &jobs->items[i];
        request.path = sized->path;
        if (!load_job(&sized->job, &request))
            return false;
        sized->was_stopped = trial_was_stopped(sized->path);
        if (!load_principal(&sized->job)->summary.failures)
            continue;
        *ran_out = sized->size;
        print_error("size %" PRIu64 " itself ran out of memory%s; to see why: cutrace report %s",
                    sized->size, i < FEWEST_TRIALS ? ", and fit needs three sizes that do not" : "",
                    sized->path);
        drop_jobs(jobs, i);
        return i >= FEWEST_TRIALS;
    }
    if (jobs->count < FEWEST_TRIALS)
        print_error("that folder has only %zu of the three trials that fit needs", jobs->count);
    return jobs->count >= FEWEST_TRIALS;
}

int fit_command(const struct fit_options *options, char **operands)
{
    if (!*operands)
        return print_error("fit needs a command, as in: " EXAMPLE);
    bool is_command = any_word_has(operands, SIZE_PLACEHOLDER);
    if (!is_command && options->has_command)
        return print_error("the command needs " SIZE_PLACEHOLDER
                           " where the size goes, as in: " EXAMPLE);
    CLEANUP(jobs_free) job_list jobs = {0};
    AUTO_FREE char *folder = is_command ? trials_begin() : NULL;
    struct fit_question question = {options->capacity, options->at, .steps = options->steps};
    CLEANUP(forecast_free) struct forecast forecast = {0};
    if (!(is_command ? folder && run_trials(&jobs, options, operands, folder)
                     : list_paths(&jobs, options, operands)) ||
        !load_jobs(&jobs, options->request, &question.ran_out) ||
        !forecast_job(&forecast, jobs.items, jobs.count, &question))
        return EXIT_BAD_INPUT;
    if (forecast.is_simulated)
        text_add(text_list_add(&forecast.notes), "This ran on the simulated device, not on a GPU.");
    (options->json ? fit_print_json : fit_print_text)(&forecast, folder);
    return EXIT_DONE;
}
