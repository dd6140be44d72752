#include "recorder/capture/process.h"

#include "base/host.h"
#include "recorder/capture/proc_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_ANCESTORS = 16 };

static bool may_have_siblings;

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static uint64_t number_setting(const char *name)
{
    const char *text = setting(name);
    char *end = NULL;
    uint64_t value = text ? strtoull(text, &end, 10) : 0;
    return text && !*end && value < INT32_MAX ? value : UNKNOWN;
}

/* The launcher nearest to the process comes first. */
static const struct launcher {
    const char *rank, *world_size;
} launchers[] = {
    {"RANK", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"SLURM_PROCID", "SLURM_NTASKS"},
};

static const struct launcher *find_launcher(void)
{
    for (size_t i = 0; i < COUNT_OF(launchers); i++)
        if (number_setting(launchers[i].rank) != UNKNOWN)
            return &launchers[i];
    return NULL;
}

/* Whether the process was started with a rank, as opposed to setting one for itself. */
static bool was_launched(const struct buffer *environment)
{
    for (const char *at = (const char *)environment->items; *at; at = next_string(at))
        for (size_t i = 0; i < COUNT_OF(launchers); i++)
            if (starts_with(at, launchers[i].rank) && at[strlen(launchers[i].rank)] == '=')
                return true;
    return false;
}

static bool is_python_worker(const struct buffer *arguments)
{
    for (const char *at = (const char *)arguments->items; *at; at = next_string(at))
        if (starts_with(at, "from multiprocessing."))
            return true;
    return false;
}

/* The parent of a process that works for it; 0 for one that stands on its own. */
static uint64_t employer_of(uint64_t pid)
{
    struct parentage parentage = host_process_parentage(pid);
    struct buffer text = {0};
    proc_file_read(pid, "cmdline", &text);
    bool works = parentage.only_forked || is_python_worker(&text);
    proc_file_read(pid, "environ", &text);
    works = works || was_launched(&text);
    vec_free(&text);
    return works ? parentage.parent : 0;
}

static uint64_t find_leader(uint64_t pid)
{
    for (size_t i = 0; i < MOST_ANCESTORS; i++) {
        uint64_t employer = employer_of(pid);
        if (!employer)
            break;
        pid = employer;
    }
    return pid;
}

static bool spans_nodes(const struct identity *identity)
{
    const char *address = setting("MASTER_ADDR");
    uint64_t local = min_u64(number_setting("LOCAL_WORLD_SIZE"), number_setting("LOCAL_SIZE"));
    if (!address || !setting("MASTER_PORT") || identity->world_size == UNKNOWN ||
        identity->world_size < 2)
        return false;
    if (local != UNKNOWN)
        return local < identity->world_size;
    return !starts_with(address, "127.") && strcmp(address, "localhost") != 0;
}

/* `cutrace run` makes up a name on each node, so one that the nodes share is better. */
static bool is_made_up(const char *name)
{
    int end = 0;
    return sscanf(name, "run-%*8[0-9]-%*6[0-9]-%*[0-9]%n", &end) == 0 && end && !name[end];
}

static void name_job(struct buffer *name, struct identity *identity)
{
    const char *given = setting("CUTRACE_JOB"), *run = setting("TORCHELASTIC_RUN_ID");
    const char *step = setting("SLURM_STEP_ID");
    uint64_t raylet = number_setting("RAY_RAYLET_PID");
    may_have_siblings = true;
    identity->job_is_given = given && !(is_made_up(given) && spans_nodes(identity));
    if (identity->job_is_given) {
        buffer_printf(name, "%s", given);
    } else if (setting("SLURM_JOB_ID")) {
        buffer_printf(name, "slurm-%s.%s", setting("SLURM_JOB_ID"), step ? step : "batch");
    } else if (spans_nodes(identity)) {
        buffer_printf(name, "%s:%s/%s", setting("MASTER_ADDR"), setting("MASTER_PORT"),
                      run ? run : "none");
    } else if (setting("PMIX_NAMESPACE")) {
        buffer_printf(name, "mpi-%s", setting("PMIX_NAMESPACE"));
    } else {
        uint64_t leader = raylet != UNKNOWN ? raylet : find_leader(identity->pid);
        may_have_siblings = leader != identity->pid;
        buffer_printf(name, "%s-%" PRIu64 "-%" PRIu64, identity->host, leader,
                      host_process_start(leader));
    }
    name->count = min_u64(name->count, NAME_LIMIT);
}

void process_identify(struct identity *identity)
{
    char host[NAME_LIMIT + 1] = "";
    gethostname(host, NAME_LIMIT);
    identity->host = memory_strdup(host);
    identity->pid = (uint64_t)getpid();
    identity->pid_space = host_pid_space();
    identity->process_start = host_process_start(identity->pid);

    const struct launcher *launcher = find_launcher();
    identity->rank = launcher ? number_setting(launcher->rank) : UNKNOWN;
    identity->world_size = launcher ? number_setting(launcher->world_size) : UNKNOWN;
    struct buffer job = {0};
    name_job(&job, identity);
    identity->job = (char *)buffer_string(&job);
}

bool process_may_have_siblings(void)
{
    return may_have_siblings;
}

uint64_t process_with_script(void)
{
    struct buffer arguments = {0};
    uint64_t pid = (uint64_t)getpid();
    for (size_t i = 0; i < MOST_ANCESTORS; i++) {
        proc_file_read(pid, "cmdline", &arguments);
        if (!is_python_worker(&arguments))
            break;
        pid = employer_of(pid);
    }
    vec_free(&arguments);
    return pid;
}
