#include "compare/previous_job.h"

#include <dirent.h>

static bool find_quietly(struct job *job, const char *path, const char *name)
{
    struct buffer complaints = {0};
    bool found = job_find(job, &(struct job_request){.path = path, .name = name, .rank = UNKNOWN},
                          &complaints);
    vec_free(&complaints);
    return found;
}

static bool holds(const struct job *job, const struct member *member)
{
    vec_each (own, &job->members)
        if (own->identity.salt == member->identity.salt)
            return true;
    return false;
}

static uint64_t start_of(const struct job *job)
{
    uint64_t start = 0;
    vec_each (member, &job->members)
        start = max_u64(start, member->identity.start_unix_ns);
    return start;
}

/* Sets `latest` to the last process outside `job` that started before the job's last did. */
static void find_latest(struct job *latest, const char *folder, const struct job *job)
{
    DIR *entries = opendir(folder);
    for (struct dirent *entry; entries && (entry = readdir(entries));) {
        struct buffer path = {0};
        struct job one = {0};
        buffer_printf(&path, "%s/%s", folder, entry->d_name);
        if (ends_with(entry->d_name, TRACE_SUFFIX) &&
            find_quietly(&one, buffer_string(&path), NULL) && !holds(job, one.members.items) &&
            start_of(&one) < start_of(job) && start_of(&one) > start_of(latest)) {
            job_free(latest);
            *latest = one;
        } else {
            job_free(&one);
        }
        vec_free(&path);
    }
    if (entries)
        closedir(entries);
}

/* Runs that reuse a name are NAME@1, NAME@2 and so on, and the last is NAME. */
static char *name_in_folder(const char *folder, const struct member *member)
{
    for (size_t run = 1;; run++) {
        struct buffer name = {0};
        struct job job;
        buffer_printf(&name, "%s@%zu", member->identity.job, run);
        bool exists = find_quietly(&job, folder, buffer_string(&name));
        bool is_it = holds(&job, member);
        job_free(&job);
        if (is_it)
            return (char *)buffer_string(&name);
        vec_free(&name);
        if (!exists)
            return memory_strdup(member->identity.job);
    }
}

char *previous_job_name(const char *folder, const char *name)
{
    struct job job, latest = {0};
    if (find_quietly(&job, folder, name))
        find_latest(&latest, folder, &job);
    char *previous = latest.members.count ? name_in_folder(folder, latest.members.items) : NULL;
    job_free(&latest);
    job_free(&job);
    return previous;
}
