/* The other processes on a GPU at a failure, from NVML and the job's other traces. NVML can take
 * seconds to start, or hang, so it has a thread of its own, from the first failure on. */
#include "recorder/record/threads.h"

#include "base/host.h"
#include "base/wakeup.h"
#include "recorder/capture/driver.h"
#include "recorder/capture/process.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"
#include "recorder/writer/store.h"

#include <dirent.h>
#include <fcntl.h>

/* There is one question at a time. Each stage says whose `device` and `processes` are. */
enum stage {
    FREE,
    TAKEN,     /* the asker's, who writes the question */
    ASKED,     /* the thread's */
    ANSWERED,  /* the asker's again */
    ABANDONED, /* still the thread's, but the asker has given up */
};

static struct {
    _Atomic enum stage stage;
    struct device_identity device;
    struct buffer processes;
    bool has_thread;
    struct wakeup changed;
} question;

static bool advance(enum stage from, enum stage to)
{
    return atomic_compare_exchange_strong(&question.stage, &from, to);
}

static void enter(enum stage stage)
{
    question.stage = stage;
    wake(&question.changed);
}

static bool is_open(void)
{
    enum stage stage = question.stage;
    return stage == ASKED || stage == ABANDONED;
}

static uint64_t listed_bytes(const struct buffer *listed, uint64_t pid)
{
    for (struct cursor list = cursor_over(listed->items, listed->count); cursor_left(&list);) {
        uint64_t found = cursor_varint(&list), bytes = cursor_varint(&list);
        if (found == pid)
            return bytes;
    }
    return UNKNOWN;
}

static bool is_running_peer(const struct identity *other)
{
    const struct identity *own = &recorder.identity;
    return other->pid != own->pid && other->pid_space == own->pid_space &&
           strcmp(other->job, own->job) == 0 && other->process_start &&
           host_process_start(other->pid) == other->process_start;
}

static void record_peer(const uint8_t *header, const char *uuid, const struct buffer *listed)
{
    CLEANUP(identity_free) struct identity other = {0};
    if (header_decode(header, HEADER_SIZE, &other) || !is_running_peer(&other))
        return;
    struct summary summary = {0};
    uint64_t bytes = listed_bytes(listed, other.pid);
    struct event peer = {.kind = EVENT_PEER,
                         .address = other.pid,
                         .rank_plus_one = other.rank + 1,
                         .is_listed = bytes != UNKNOWN};
    if (bytes == UNKNOWN && summary_decode(header, HEADER_SIZE, &summary))
        for (size_t i = 0; i < summary.gpu_count; i++)
            bytes = summary.gpus[i].key == gpu_key(uuid) ? summary.gpus[i].bytes : bytes;
    peer.size = bytes;
    if (bytes != UNKNOWN)
        record(peer);
    free(summary.failure_site);
}

/* Finds the job's other processes on the GPU by their traces in the same folder. That works in a
 * container too, where NVML's pids mean nothing. `listed` is NVML's pids and their bytes. */
static void record_peers(const char *uuid, const struct buffer *listed)
{
    DIR *folder = opendir(recorder.folder);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        uint8_t header[HEADER_SIZE];
        if (!store_names_this_host(entry->d_name, &recorder.identity))
            continue;
        int fd =
            openat(dirfd(folder), entry->d_name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
            continue;
        bool is_read = file_read_at(fd, header, sizeof header, 0) == 0;
        close(fd);
        if (is_read)
            record_peer(header, uuid, listed);
    }
    if (folder)
        closedir(folder);
}

static void run(void *context UNUSED)
{
    while (recorder.state != RECORDER_STOPPED) {
        uint64_t deadline = now_ns() + MILLISECONDS(1000);
        wait_until(&question.changed, is_open(), deadline);
        if (!is_open())
            continue;
        question.processes.count = 0;
        nvml_list_processes(&question.device, &question.processes);
        /* Peers that come after their failure would be taken for the next one's. */
        if (question.stage == ASKED && process_may_have_siblings())
            record_peers(question.device.uuid, &question.processes);
        if (advance(ASKED, ANSWERED))
            wake(&question.changed);
        else
            enter(FREE);
    }
}

bool neighbours_ask(const struct device_identity *device, uint64_t deadline)
{
    bool is_taken = false;
    if (!*device->uuid)
        return false;
    wait_until(&question.changed, (is_taken = advance(FREE, TAKEN)) || question.stage == ABANDONED,
               deadline);
    if (!is_taken)
        return false;
    question.device = *device;
    question.has_thread = question.has_thread || recorder_spawn(run);
    bool is_asked = question.has_thread;
    enter(is_asked ? ASKED : FREE);
    return is_asked;
}

void neighbours_await(struct buffer *answer, uint64_t deadline)
{
    wait_until(&question.changed, question.stage == ANSWERED, deadline);
    if (advance(ASKED, ABANDONED)) {
        wake(&question.changed);
        return;
    }
    buffer_append(answer, question.processes.items, question.processes.count);
    enter(FREE);
}
