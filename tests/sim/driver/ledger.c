/* Bytes held per process per GPU, in a file that all processes on the device map.
 *
 * A process owns a row for as long as it holds a record lock on it. The kernel drops that lock
 * however the process ends, so a killed process gives its memory back with no cleanup. A second
 * lock, just past the rows, makes "see what is free, then take it" one step. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

enum { TABLE_LOCK = CUSIM_MAX_PROCESSES };

struct row {
    int64_t pid; /* 0: not in use */
    uint64_t bytes[CUSIM_MAX_GPUS][ACCOUNT_COUNT];
};

static struct row *rows, *own_row;
static int file = -1;

static void open_ledger(void)
{
    const char *path = settings()->ledger_path;
    const size_t bytes = CUSIM_MAX_PROCESSES * sizeof *rows;
    if (!path) {
        rows = new_object(bytes);
        return;
    }
    file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, (off_t)bytes) != 0)
        die(path, strerror(errno));
    rows = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (rows == MAP_FAILED)
        die(path, strerror(errno));
}

/* Returns the lock's type as fcntl leaves it, which is the answer to F_GETLK. */
static int control_lock(int command, short type, off_t index)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = index, .l_len = 1};
    while (file >= 0 && fcntl(file, command, &lock) != 0)
        if (errno != EINTR)
            die(settings()->ledger_path, strerror(errno));
    return lock.l_type;
}

/* Also clears the rows of processes that have ended. */
static void lock_table(void)
{
    if (!rows)
        open_ledger();
    control_lock(F_SETLKW, F_WRLCK, TABLE_LOCK);
    for (struct row *row = rows; row < rows + CUSIM_MAX_PROCESSES; row++)
        if (row->pid && row != own_row && control_lock(F_GETLK, F_WRLCK, row - rows) == F_UNLCK)
            *row = (struct row){0};
}

static void unlock_table(void)
{
    control_lock(F_SETLK, F_UNLCK, TABLE_LOCK);
}

static struct row *claim_row(void)
{
    for (struct row *row = rows; row < rows + CUSIM_MAX_PROCESSES; row++) {
        if (row->pid)
            continue;
        control_lock(F_SETLK, F_WRLCK, row - rows);
        row->pid = getpid();
        return row;
    }
    die("CUSIM_LEDGER", "too many processes");
}

static uint64_t count_free_bytes(int gpu)
{
    uint64_t used = settings()->page_cache_bytes;
    for (int i = 0; i < CUSIM_MAX_PROCESSES; i++)
        used += rows[i].bytes[gpu][ACCOUNT_DEVICE] + rows[i].bytes[gpu][ACCOUNT_HOST];
    return used < settings()->capacity ? settings()->capacity - used : 0;
}

bool ledger_take(int gpu, enum account account, uint64_t bytes)
{
    lock_table();
    if (!own_row)
        own_row = claim_row();
    uint64_t *held = &own_row->bytes[gpu][account];
    bool fits = bytes <= count_free_bytes(gpu) &&
                (account == ACCOUNT_HOST || *held + bytes <= settings()->process_limit);
    if (fits)
        *held += bytes;
    unlock_table();
    return fits;
}

/* Needs no table lock: only the owner writes a live row, and less use harms no other taker. */
void ledger_give_back(int gpu, enum account account, uint64_t bytes)
{
    if (bytes)
        __atomic_fetch_sub(&own_row->bytes[gpu][account], bytes, __ATOMIC_RELAXED);
}

uint64_t ledger_free_bytes(int gpu)
{
    lock_table();
    uint64_t bytes = count_free_bytes(gpu);
    unlock_table();
    return bytes;
}

int cusim_list_processes(int gpu, struct cusim_process out[CUSIM_MAX_PROCESSES])
{
    int count = 0;
    call_enter(__func__, NEEDS_NOTHING);
    lock_table();
    for (const struct row *row = rows; row < rows + CUSIM_MAX_PROCESSES; row++)
        if (row->bytes[gpu][ACCOUNT_DEVICE])
            out[count++] = (struct cusim_process){(int)row->pid, row->bytes[gpu][ACCOUNT_DEVICE]};
    unlock_table();
    call_leave(CUDA_SUCCESS);
    return count;
}
