/* NCCL: a communicator owns device memory, and its ranks meet once, when it is created.
 *
 * No data travels between processes. A collective answers as if every rank had sent what this one
 * did, which is enough for DistributedDataParallel's checks. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "../runtime/client.h"
#include "../runtime/versions.h"

#define COMMUNICATOR_BYTES (64 * MIB)

enum { NCCL_SUCCESS, NCCL_CUDA_ERROR, NCCL_SYSTEM_ERROR, NCCL_INVALID_ARGUMENT = 4 };
enum { MEETING_TIMEOUT_MS = 120000 };

/* Holds the name of the shared memory in which the ranks meet. */
struct unique_id {
    char name[128];
};

struct communicator {
    int rank, rank_count;
    CUdeviceptr buffers;
};

int ncclGetVersion(int *version)
{
    *version = CUSIM_NCCL_VERSION;
    return NCCL_SUCCESS;
}

const char *ncclGetErrorString(int error)
{
    if (error == NCCL_SUCCESS)
        return "no error";
    return error == NCCL_CUDA_ERROR ? "unhandled cuda error" : "the simulated NCCL failed";
}

const char *ncclGetLastError(void)
{
    return "";
}

int ncclGetUniqueId(struct unique_id *id)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *id = (struct unique_id){0};
    snprintf(id->name, sizeof id->name, "/cusim-nccl-%d-%ld-%ld", getpid(), now.tv_sec,
             now.tv_nsec);
    return NCCL_SUCCESS;
}

/* Keeps the ranks in step, so that a fast one cannot fail before a slow one has started. */
static bool meet_other_ranks(const struct unique_id *id, int rank_count)
{
    int file = shm_open(id->name, O_RDWR | O_CREAT, 0600);
    if (file < 0)
        return false;
    atomic_int *arrived = MAP_FAILED;
    if (ftruncate(file, sizeof *arrived) == 0)
        arrived = mmap(NULL, sizeof *arrived, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    bool complete = false;
    if (arrived != MAP_FAILED) {
        ++*arrived;
        for (int waited = 0; *arrived < rank_count && waited < MEETING_TIMEOUT_MS; waited++)
            usleep(1000);
        complete = *arrived >= rank_count;
        munmap(arrived, sizeof *arrived);
    }
    shm_unlink(id->name);
    return complete;
}

static int create(struct communicator **out, int rank_count, int rank)
{
    struct communicator *communicator = malloc(sizeof *communicator);
    if (!communicator)
        return NCCL_SYSTEM_ERROR;
    *communicator = (struct communicator){.rank = rank, .rank_count = rank_count};
    if (client_allocate(&communicator->buffers, COMMUNICATOR_BYTES)) {
        free(communicator);
        return NCCL_CUDA_ERROR;
    }
    *out = communicator;
    return NCCL_SUCCESS;
}

int ncclCommInitRank(struct communicator **out, int rank_count, struct unique_id id, int rank)
{
    return meet_other_ranks(&id, rank_count) ? create(out, rank_count, rank) : NCCL_SYSTEM_ERROR;
}

int ncclCommInitRankConfig(struct communicator **out, int rank_count, struct unique_id id, int rank)
{
    return ncclCommInitRank(out, rank_count, id, rank);
}

/* The new group is taken to be the whole of the old one. */
int ncclCommSplit(struct communicator *parent, int color, int key, struct communicator **out)
{
    (void)key;
    *out = NULL;
    return color < 0 ? NCCL_SUCCESS : create(out, parent->rank_count, parent->rank);
}

int ncclCommDestroy(struct communicator *communicator)
{
    if (communicator && client_ensure_context() == CUDA_SUCCESS)
        driver.cuMemFree_v2(communicator->buffers);
    free(communicator);
    return NCCL_SUCCESS;
}

int ncclCommAbort(struct communicator *communicator)
{
    return ncclCommDestroy(communicator);
}

int ncclCommGetAsyncError(struct communicator *communicator, int *error)
{
    (void)communicator;
    *error = NCCL_SUCCESS;
    return NCCL_SUCCESS;
}

int ncclCommCount(const struct communicator *communicator, int *count)
{
    *count = communicator->rank_count;
    return NCCL_SUCCESS;
}

int ncclCommUserRank(const struct communicator *communicator, int *rank)
{
    *rank = communicator->rank;
    return NCCL_SUCCESS;
}

int ncclAllGather(CUdeviceptr from, CUdeviceptr to, size_t count, unsigned type,
                  struct communicator *communicator, CUstream stream)
{
    /* By ncclDataType_t: 8-, 32- and 64-bit integers in pairs, then the floating-point types. */
    static const size_t element_bytes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
    if (type >= sizeof element_bytes / sizeof *element_bytes)
        return NCCL_INVALID_ARGUMENT;
    size_t bytes = count * element_bytes[type];
    for (int rank = 0; rank < communicator->rank_count; rank++)
        if (driver.cuMemcpyAsync(to + rank * bytes, from, bytes, stream))
            return NCCL_CUDA_ERROR;
    return NCCL_SUCCESS;
}
