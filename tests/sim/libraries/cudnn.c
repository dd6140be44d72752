/* cuDNN: enough of the graph interface for PyTorch to convolve and to attend.
 *
 * Every operation has three engines. A convolution's are offered from the largest workspace to
 * none, so when memory is short PyTorch catches its own out-of-memory error and tries the next, as
 * it does on a GPU. Other operations need no workspace. */
#include <stdlib.h>

#include "../runtime/client.h"
#include "cudnn.h"

#define HANDLE_BYTES (4 * MIB)

enum { MAJOR = CUSIM_CUDNN_MAJOR, MINOR = CUSIM_CUDNN_MINOR };
enum { TYPE_DESCRIPTOR = 15 };
enum {
    CONVOLUTION_MODE = 101,
    HEURISTIC_RESULTS = 202,
    CONFIGURATION_ENGINE = 300,
    CONFIGURATION_WORKSPACE = 303,
    CONFIGURATION_SHARED_MEMORY = 304,
    PLAN_WORKSPACE = 402,
    GRAPH_ENGINE_COUNT = 802,
    TENSOR_DIMENSIONS = 902,
    ENGINE_GRAPH = 1300,
    ENGINE_INDEX = 1301,
};

/* One type serves for tensors, operations, graphs, engines and plans. Each inherits these
 * facts from the descriptors that it is built of. */
struct descriptor {
    int64_t elements; /* of the largest tensor */
    int64_t engine;
    bool convolves;
};

size_t cudnnGetVersion(void)
{
    return MAJOR * (MAJOR >= 9 ? 10000 : 1000) + MINOR * 100;
}

size_t cudnnGetCudartVersion(void)
{
    return CUSIM_RUNTIME_VERSION;
}

int cudnnGetProperty(int property, int *value)
{
    *value = property == 0 ? MAJOR : property == 1 ? MINOR : 0;
    return CUDNN_SUCCESS;
}

const char *cudnnGetErrorString(int error)
{
    return error ? "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED" : "CUDNN_STATUS_SUCCESS";
}

/* A handle is the address of its device memory. */
int cudnnCreate(CUdeviceptr *handle)
{
    return client_allocate(handle, HANDLE_BYTES) ? CUDNN_ALLOCATION_FAILED : CUDNN_SUCCESS;
}

int cudnnDestroy(CUdeviceptr handle)
{
    driver.cuMemFree_v2(handle);
    return CUDNN_SUCCESS;
}

int cudnnBackendCreateDescriptor(int kind, struct descriptor **descriptor)
{
    (void)kind;
    *descriptor = calloc(1, sizeof **descriptor);
    return *descriptor ? CUDNN_SUCCESS : CUDNN_ALLOCATION_FAILED;
}

int cudnnBackendDestroyDescriptor(struct descriptor *descriptor)
{
    free(descriptor);
    return CUDNN_SUCCESS;
}

static void inherit(struct descriptor *whole, const struct descriptor *part)
{
    if (!part)
        return;
    whole->convolves |= part->convolves;
    if (part->elements > whole->elements)
        whole->elements = part->elements;
    if (part->engine > whole->engine)
        whole->engine = part->engine;
}

int cudnnBackendSetAttribute(struct descriptor *descriptor, int attribute, int type, int64_t count,
                             const void *values)
{
    const int64_t *numbers = values;
    if (type == TYPE_DESCRIPTOR) {
        for (int64_t i = 0; i < count; i++)
            inherit(descriptor, ((struct descriptor *const *)values)[i]);
    } else if (attribute == TENSOR_DIMENSIONS) {
        descriptor->elements = 1;
        for (int64_t i = 0; i < count; i++)
            descriptor->elements *= numbers[i];
    } else if (attribute == CONVOLUTION_MODE) {
        descriptor->convolves = true;
    } else if (attribute == ENGINE_INDEX) {
        descriptor->engine = (int64_t)((uint64_t)numbers[0] % ENGINE_COUNT);
    }
    return CUDNN_SUCCESS;
}

/* The attributes not named here, such as notes and knobs, have no values. */
static int64_t count_values(int attribute)
{
    switch (attribute) {
    case HEURISTIC_RESULTS:
        return ENGINE_COUNT;
    case CONFIGURATION_ENGINE:
    case CONFIGURATION_WORKSPACE:
    case CONFIGURATION_SHARED_MEMORY:
    case PLAN_WORKSPACE:
    case GRAPH_ENGINE_COUNT:
    case ENGINE_GRAPH:
    case ENGINE_INDEX:
        return 1;
    default:
        return 0;
    }
}

static int64_t read_number(const struct descriptor *descriptor, int attribute)
{
    if (attribute == GRAPH_ENGINE_COUNT)
        return ENGINE_COUNT;
    if (attribute == ENGINE_INDEX)
        return descriptor->engine;
    return descriptor->convolves ? workspace_bytes(descriptor->engine, descriptor->elements) : 0;
}

int cudnnBackendGetAttribute(const struct descriptor *descriptor, int attribute, int type,
                             int64_t room, int64_t *count, void *values)
{
    int64_t available = count_values(attribute);
    if (count)
        *count = values && room > 0 && room < available ? room : available;
    for (int64_t i = 0; values && i < room && i < available; i++) {
        if (attribute == CONFIGURATION_SHARED_MEMORY) {
            ((int32_t *)values)[i] = 0;
            continue;
        }
        if (type != TYPE_DESCRIPTOR) {
            ((int64_t *)values)[i] = read_number(descriptor, attribute);
            continue;
        }
        struct descriptor *result = ((struct descriptor **)values)[i];
        *result = *descriptor;
        if (attribute == HEURISTIC_RESULTS)
            result->engine = i;
    }
    return CUDNN_SUCCESS;
}

/* Batch normalization needs no extra memory. */

int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(void *handle, int mode, int operations,
                                                         void *activation, void *x, size_t *bytes)
{
    (void)handle, (void)mode, (void)operations, (void)activation, (void)x;
    *bytes = 0;
    return CUDNN_SUCCESS;
}

int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(void *handle, int mode, int operations,
                                                             void *x, void *z, void *y, void *scale,
                                                             void *activation, size_t *bytes)
{
    (void)handle, (void)mode, (void)operations, (void)x, (void)z, (void)y, (void)scale;
    (void)activation;
    *bytes = 0;
    return CUDNN_SUCCESS;
}

int cudnnGetBatchNormalizationBackwardExWorkspaceSize(void *handle, int mode, int operations,
                                                      void *x, void *y, void *dy, void *dz,
                                                      void *dx, void *scale, void *activation,
                                                      size_t *bytes)
{
    (void)handle, (void)mode, (void)operations, (void)x, (void)y, (void)dy, (void)dz, (void)dx;
    (void)scale, (void)activation;
    *bytes = 0;
    return CUDNN_SUCCESS;
}
