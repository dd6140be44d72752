/* The claim is a small hidden file beside the traces. Only one node uses it, so its lock need not
 * work across a network. */
#include "recorder/writer/reports.h"

#include "base/hash.h"
#include "base/host.h"
#include "base/wakeup.h"
#include "recorder/capture/process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#define CLAIM_LASTS MILLISECONDS(600000)
#define LOCK_WAIT MILLISECONDS(200)

struct claim {
    uint64_t pid, time; /* nanoseconds since boot */
};

static int open_claim(const char *folder, const struct identity *identity)
{
    struct buffer path = {0};
    struct stat status;
    uint64_t node = hash_bytes(identity->host, strlen(identity->host), identity->pid_space);
    buffer_printf(&path, "%s/.printed-%016" PRIx64, folder,
                  hash_bytes(identity->job, strlen(identity->job), node));
    int fd =
        open(buffer_string(&path), O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    vec_free(&path);
    if (fd >= 0 && (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
                    status.st_uid != geteuid() || status.st_nlink != 1)) {
        close(fd);
        return -1;
    }
    return fd;
}

static bool take_lock(int fd)
{
    uint64_t deadline = now_ns() + LOCK_WAIT;
    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK || now_ns() > deadline)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = MILLISECONDS(1)}, NULL);
    }
    return true;
}

bool spokesman_claim(const char *folder, const struct identity *identity)
{
    int fd = process_may_have_siblings() ? open_claim(folder, identity) : -1;
    if (fd < 0)
        return true;
    struct claim other = {0};
    if (take_lock(fd))
        file_read_at(fd, &other, sizeof other, 0);
    struct claim own = {identity->pid, clock_ns(CLOCK_BOOTTIME)};
    /* A claim from before this process belongs to an earlier run under the same name. */
    uint64_t born =
        (identity->process_start + 1) * (MILLISECONDS(1000) / (uint64_t)sysconf(_SC_CLK_TCK));
    bool is_taken =
        other.pid != own.pid && other.time >= born && own.time - other.time < CLAIM_LASTS;
    if (!is_taken)
        file_write_at(fd, &own, sizeof own, 0);
    flock(fd, LOCK_UN); /* a forked child may share the descriptor */
    close(fd);
    return !is_taken;
}
