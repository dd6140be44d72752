#include "capture/process.h"

#include "base/host.h"
#include "capture/kept_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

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
    const char *rank, *world_size, *local_size;
} launchers[] = {
    {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"},
    {"SLURM_PROCID", "SLURM_NTASKS", "SLURM_NTASKS_PER_NODE"},
};

static const struct launcher *find_launcher(void)
{
    for (size_t i = 0; i < COUNT_OF(launchers); i++)
        if (number_setting(launchers[i].rank) != UNKNOWN)
            return &launchers[i];
    return NULL;
}

static void name_job(struct buffer *name, const struct identity *identity,
                     const struct launcher *launcher)
{
    const char *run = setting("TORCHELASTIC_RUN_ID"), *step = setting("SLURM_STEP_ID");
    bool spans_hosts = launcher && number_setting(launcher->local_size) < identity->world_size;
    if (setting("CUTRACE_JOB")) {
        buffer_printf(name, "%s", setting("CUTRACE_JOB"));
    } else if (setting("SLURM_JOB_ID")) {
        buffer_printf(name, "slurm-%s.%s", setting("SLURM_JOB_ID"), step ? step : "batch");
    } else if (spans_hosts && setting("MASTER_ADDR") && setting("MASTER_PORT")) {
        buffer_printf(name, "%s:%s/%s", setting("MASTER_ADDR"), setting("MASTER_PORT"),
                      run ? run : "none");
    } else {
        uint64_t leader = launcher ? (uint64_t)getppid() : identity->pid;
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
    name_job(&job, identity, launcher);
    identity->job = (char *)buffer_string(&job);
}

/* A file that is read every second stays open: each open would briefly take the descriptor that
 * the job expects next. */
static uint64_t read_kib(struct kept_file *file, const char *path, const char *label)
{
    char text[4096];
    if (!kept_file_is_intact(file))
        *file = kept_file_adopt(open(path, O_RDONLY | O_CLOEXEC));
    ssize_t size = pread(file->fd, text, sizeof text - 1, 0);
    text[size > 0 ? size : 0] = '\0';
    const char *line = strstr(text, label);
    return line ? strtoull(line + strlen(label), NULL, 10) * KIB : 0;
}

struct host_memory process_host_memory(void)
{
    static struct kept_file status = {.fd = -1}, machine = {.fd = -1};
    return (struct host_memory){read_kib(&status, "/proc/self/status", "VmRSS:"),
                                read_kib(&machine, "/proc/meminfo", "MemAvailable:")};
}
