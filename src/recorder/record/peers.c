#include "recorder/record/peers.h"

#include "base/host.h"
#include "recorder/shared/state.h"
#include "recorder/writer/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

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
    struct identity other = {0};
    struct summary summary = {0};
    if (!header_decode(header, HEADER_SIZE, &other) && is_running_peer(&other)) {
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
    }
    free(summary.failure_site);
    identity_free(&other);
}

void peers_record(const char *uuid, const struct buffer *listed)
{
    DIR *folder = opendir(recorder.settings.folder);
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
