/* The host's memory: this process's, the machine's, and that of the cgroup that limits it. */
#include "recorder/capture/process.h"

#include "base/bytes.h"
#include "base/host.h"
#include "base/units.h"
#include "recorder/capture/kept_file.h"

#include <fcntl.h>
#include <unistd.h>

/* Version 1 spells "no limit" as a number just under 2^63. */
#define NO_LIMIT ((uint64_t)1 << 62)

static const struct hierarchy {
    const char *membership; /* what precedes the path in /proc/self/cgroup */
    const char *root, *limit, *used, *events;
    const char *cache_prefix; /* of the lines of memory.stat that include the cgroups below */
} hierarchies[] = {
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
     "memory.oom_control", "total_"},
    {"0::", "/sys/fs/cgroup", "memory.max", "memory.current", "memory.events", ""},
};

/* A file that is read every second stays open: each open would briefly take the descriptor that
 * the job expects next. */
struct source {
    const char *path;
    struct kept_file file;
};

static struct {
    struct source status, machine, limit, used, events;
    const char *statistics;
    const struct hierarchy *_Atomic hierarchy; /* once the cgroup's paths are set */
} sources;

static uint64_t number_after(const char *text, const char *label)
{
    const char *line = strstr(text, label);
    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

static uint64_t read_number(struct source *source, const char *label)
{
    char text[4096];
    if (!source->path)
        return 0;
    if (!kept_file_is_intact(&source->file))
        source->file = kept_file_adopt(open(source->path, O_RDONLY | O_CLOEXEC));
    ssize_t size = pread(source->file.fd, text, sizeof text - 1, 0);
    text[size > 0 ? size : 0] = '\0';
    return number_after(text, label);
}

static struct source source_at(const char *folder, const char *name)
{
    return (struct source){memory_printf("%s/%s", folder, name), {.fd = -1}};
}

/* UNKNOWN if there is no such cgroup, as for a host's path seen from a container. */
static uint64_t limit_of(const char *folder, const struct hierarchy *hierarchy)
{
    AUTO_FREE const char *path = source_at(folder, hierarchy->limit).path;
    char text[32];
    host_read_text(path, text, sizeof text);
    if (!*text)
        return UNKNOWN;
    return starts_with(text, "max") ? NO_LIMIT : min_u64(strtoull(text, NULL, 10), NO_LIMIT);
}

static void find_cgroup(const struct hierarchy *hierarchy, const char *own)
{
    AUTO_FREE struct buffer folder = {0};
    uint64_t lowest = UNKNOWN;
    size_t chosen = 0, root = strlen(hierarchy->root);
    buffer_printf(&folder, "%s%.*s/", hierarchy->root, (int)strcspn(own, "\n"), own);
    char *path = (char *)buffer_string(&folder);
    for (size_t end = folder.count; end-- > root;) {
        if (path[end] != '/')
            continue;
        path[end] = '\0';
        uint64_t limit = limit_of(path, hierarchy);
        path[end] = '/';
        chosen = limit < lowest ? end : chosen;
        lowest = min_u64(lowest, limit);
    }
    if (chosen) {
        path[chosen] = '\0';
        sources.limit = source_at(path, hierarchy->limit);
        sources.used = source_at(path, hierarchy->used);
        sources.events = source_at(path, hierarchy->events);
        sources.statistics = source_at(path, "memory.stat").path;
        sources.hierarchy = hierarchy;
    }
}

static void find_sources(void)
{
    char memberships[4096];
    sources.status = source_at("/proc/self", "status");
    sources.machine = source_at("/proc", "meminfo");
    host_read_text("/proc/self/cgroup", memberships, sizeof memberships);
    for (size_t i = 0; i < COUNT_OF(hierarchies) && !sources.limit.path; i++) {
        const char *line = strstr(memberships, hierarchies[i].membership);
        if (line)
            find_cgroup(&hierarchies[i], line + strlen(hierarchies[i].membership));
    }
}

struct host_reading host_memory_read(void)
{
    if (!sources.status.path)
        find_sources();
    uint64_t limit = read_number(&sources.limit, "");
    return (struct host_reading){read_number(&sources.status, "VmRSS:") * KIB,
                                 read_number(&sources.machine, "MemAvailable:") * KIB,
                                 read_number(&sources.used, ""), limit < NO_LIMIT ? limit : 0,
                                 read_number(&sources.events, "oom_kill ")};
}

static uint64_t spare_in_cgroup(const struct hierarchy *hierarchy, char *text, size_t capacity)
{
    host_read_text(sources.limit.path, text, capacity);
    uint64_t limit = number_after(text, "");
    if (!limit || limit >= NO_LIMIT)
        return UNKNOWN;
    host_read_text(sources.used.path, text, capacity);
    uint64_t used = number_after(text, "");
    host_read_text(sources.statistics, text, capacity);
    uint64_t cached =
        number_after(text, format_short("\n%sinactive_file ", hierarchy->cache_prefix).text) +
        number_after(text, format_short("\n%sactive_file ", hierarchy->cache_prefix).text);
    return minus_or_zero(limit, minus_or_zero(used, cached));
}

struct host_room host_memory_room(void)
{
    char text[4096];
    const struct hierarchy *hierarchy = sources.hierarchy;
    struct host_room room = {.spare = UNKNOWN};
    if (hierarchy)
        room.spare = spare_in_cgroup(hierarchy, text, sizeof text);
    host_read_text("/proc/meminfo", text, sizeof text);
    if (strstr(text, "MemAvailable:"))
        room.spare = min_u64(room.spare, number_after(text, "MemAvailable:") * KIB);
    host_read_text("/proc/self/status", text, sizeof text);
    room.anonymous = number_after(text, "RssAnon:") * KIB;
    room.pinned = number_after(text, "VmPin:") * KIB;
    return room;
}
