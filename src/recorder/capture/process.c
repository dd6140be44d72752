#include "recorder/capture/process.h"

#include "base/hash.h"
#include "base/host.h"
#include "base/packages.h"
#include "trace/settings.h"

#include <dirent.h>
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

/* Steps through a list of zero-terminated strings, and stays on the empty one at its end. */
static const char *next_string(const char *string)
{
    return *string ? string + strlen(string) + 1 : string;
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

/* The parent of a fork, a multiprocessing worker or a launched rank; 0 for any other process. */
static uint64_t parent_of_worker(uint64_t pid)
{
    struct parentage parentage = host_process_parentage(pid);
    AUTO_FREE struct buffer text = {0};
    host_read_process_file(pid, "cmdline", &text);
    bool is_worker = parentage.only_forked || is_python_worker(&text);
    host_read_process_file(pid, "environ", &text);
    is_worker = is_worker || was_launched(&text);
    return is_worker ? parentage.parent : 0;
}

static uint64_t find_leader(uint64_t pid)
{
    for (size_t i = 0; i < MOST_ANCESTORS; i++) {
        uint64_t parent = parent_of_worker(pid);
        if (!parent)
            break;
        pid = parent;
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
static bool is_generated(const char *name)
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
    identity->job_is_given = given && !(is_generated(given) && spans_nodes(identity));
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

/* This process, or for a child that multiprocessing spawned, the one whose script it runs. */
static uint64_t process_with_script(void)
{
    AUTO_FREE struct buffer arguments = {0};
    uint64_t pid = (uint64_t)getpid();
    for (size_t i = 0; i < MOST_ANCESTORS; i++) {
        host_read_process_file(pid, "cmdline", &arguments);
        if (!is_python_worker(&arguments))
            break;
        pid = parent_of_worker(pid);
    }
    return pid;
}

static const struct {
    const char *file, *key; /* the version is what follows `file` in the name */
} versioned_files[] = {{"libcuda.so.", "nvidia-driver"}, {"libcudart.so.", "cuda-runtime"}};

/* The script or module on an interpreter's command line; NULL for -c and for standard input. */
static const char *script_among(const char *argument)
{
    for (; *argument == '-' && argument[1]; argument = next_string(argument)) {
        const char *option = argument[1] == '-' ? NULL : strpbrk(argument, "cmWX");
        if (option && *option == 'c')
            return NULL;
        if (option && *option == 'm')
            return option[1] ? option + 1 : next_string(argument);
        if ((option && !option[1]) || strcmp(argument, "--check-hash-based-pycs") == 0)
            argument = next_string(argument);
    }
    return *argument && *argument != '-' ? path_leaf(argument) : NULL;
}

void process_describe_launch(note_sink *sink)
{
    /* A process may overwrite its command line, and then that is one string with spaces. */
    AUTO_FREE struct buffer arguments = {0};
    host_read_process_file(process_with_script(), "cmdline", &arguments);
    const char *first = (const char *)arguments.items;
    AUTO_FREE char *program = host_own_program();
    if (program)
        sink("program", path_leaf(program));
    if (starts_with(path_leaf(first), "python") && !strchr(path_leaf(first), ' ')) {
        const char *script = script_among(next_string(first));
        if (script && *script)
            sink("script", script);
    }

    for (const char *const *name = recorded_variables; *name; name++) {
        char key[64];
        snprintf(key, sizeof key, "env:%s", *name);
        if (getenv(*name))
            sink(key, getenv(*name));
    }
}

/* Every value that a key has had, since two folders or two runtimes can each give one. */
static void add_version(note_sink *sink, const char *key, const char *version)
{
    static struct hash_table seen, lists;
    uint64_t key_hash = hash_bytes(key, strlen(key), 0);
    uint64_t pair_hash = hash_bytes(version, strlen(version), key_hash);
    if (hash_get(&seen, pair_hash))
        return;
    hash_put(&seen, pair_hash, 1);
    AUTO_FREE char *earlier = (char *)hash_get(&lists, key_hash);
    char *list = memory_printf("%s%s%s", earlier ? earlier : "", earlier ? " and " : "", version);
    hash_put(&lists, key_hash, (uintptr_t)list);
    sink(key, list);
}

/* NAME-VERSION.dist-info, or NAME-VERSION[-pyX.Y].egg-info. NAME has no dash of its own. */
static void add_package(note_sink *sink, char *entry)
{
    if (!ends_with(entry, ".dist-info") && !ends_with(entry, ".egg-info"))
        return;
    *strrchr(entry, '.') = '\0';
    char *version = strchr(entry, '-'), key[sizeof "package:" + 256];
    if (!version || *entry == '~') /* which is what pip leaves of an interrupted upgrade */
        return;
    *version++ = '\0';
    version[strcspn(version, "-")] = '\0';
    for (char *at = entry; *at; at++)
        *at = *at == '_' || *at == '.' ? '-' : *at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at;
    snprintf(key, sizeof key, "package:%s", entry);
    add_version(sink, key, version);
}

static void add_packages(note_sink *sink, const char *folder)
{
    static struct hash_table visited;
    uint64_t hash = hash_bytes(folder, strlen(folder), 0);
    if (hash_get(&visited, hash))
        return;
    hash_put(&visited, hash, 1);
    DIR *entries = opendir(folder);
    if (!entries)
        return;
    for (struct dirent *entry; (entry = readdir(entries));)
        add_package(sink, entry->d_name);
    closedir(entries);
}

static void add_mapped_file(note_sink *sink, char *path)
{
    for (size_t i = 0; i < COUNT_OF(versioned_files); i++) {
        const char *leaf = path_leaf(path), *file = versioned_files[i].file;
        if (starts_with(leaf, file) && strcmp(leaf + strlen(file), "1") != 0)
            add_version(sink, versioned_files[i].key, leaf + strlen(file));
    }
    for (size_t i = 0; i < COUNT_OF(package_folders); i++) {
        char *folder = strstr(path, package_folders[i]);
        if (folder) {
            folder[strlen(package_folders[i])] = '\0';
            add_packages(sink, path);
        }
    }
}

/* The loader's own list would need its lock, which a failing thread may hold. */
void process_describe_versions(note_sink *sink)
{
    AUTO_FREE struct buffer maps = {0};
    host_read_process_file((uint64_t)getpid(), "maps", &maps);
    char *rest = (char *)buffer_string(&maps);
    for (char *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, " r-xp ") && strchr(line, '/'))
            add_mapped_file(sink, strchr(line, '/'));
}
