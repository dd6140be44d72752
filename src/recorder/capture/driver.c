#include "recorder/capture/driver.h"

#include "recorder/capture/cuda_abi.h"
#include "recorder/loader/link_map.h"
#include "recorder/loader/loader.h"
#include "recorder/loader/loader_locks.h"

#include <stdio.h>

enum query {
    GET_VERSION,
    GET_DEVICE,
    GET_CONTEXT,
    GET_PRIMARY_STATE,
    GET_CAPTURE_STATE,
    GET_GRAPH_ATTRIBUTE,
    GET_NAME,
    GET_UUID,
    GET_BUS_ID,
    GET_CAPACITY,
    GET_ATTRIBUTE,
    GET_MEMORY,
    GET_POINTER_ATTRIBUTE,
    GET_POOL_ATTRIBUTE,
    GET_ENTRY_POINT,
    EXCHANGE_CAPTURE_MODE,
    IS_SIMULATED,
    QUERIES,
};

static const char *const symbols[QUERIES] = {
    [GET_VERSION] = "cuDriverGetVersion",
    [GET_DEVICE] = "cuCtxGetDevice",
    [GET_CONTEXT] = "cuCtxGetCurrent",
    [GET_PRIMARY_STATE] = "cuDevicePrimaryCtxGetState",
    [GET_CAPTURE_STATE] = "cuStreamIsCapturing",
    [GET_GRAPH_ATTRIBUTE] = "cuDeviceGetGraphMemAttribute",
    [GET_NAME] = "cuDeviceGetName",
    [GET_UUID] = "cuDeviceGetUuid_v2",
    [GET_BUS_ID] = "cuDeviceGetPCIBusId",
    [GET_CAPACITY] = "cuDeviceTotalMem_v2",
    [GET_ATTRIBUTE] = "cuDeviceGetAttribute",
    [GET_MEMORY] = "cuMemGetInfo_v2",
    [GET_POINTER_ATTRIBUTE] = "cuPointerGetAttribute",
    [GET_POOL_ATTRIBUTE] = "cuMemPoolGetAttribute",
    [GET_ENTRY_POINT] = "cuGetProcAddress",
    [EXCHANGE_CAPTURE_MODE] = "cuThreadExchangeStreamCaptureMode",
    [IS_SIMULATED] = "cusim_simulated",
};

typedef int query_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t);

static query_function *_Atomic functions[QUERIES];
static _Atomic bool found_driver;

static void find_all(void *context UNUSED)
{
    const struct link_map *driver = library_named(DRIVER_LIBRARY);
    if (!driver)
        return;
    for (size_t i = 0; i < QUERIES; i++)
        functions[i] = (query_function *)dynamic_definition(driver, symbols[i]).address;
    loader_keep(driver->l_ld);
    found_driver = true;
}

static query_function *find(enum query query)
{
    if (!found_driver)
        libraries_hold(find_all, NULL);
    return functions[query];
}

static bool ask_with(enum query query, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d)
{
    query_function *function = find(query);
    return function && function(a, b, c, d) == CUDA_OK;
}

#define ask(query, a, b, c) ask_with(query, (uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c), 0)

/* While any thread captures a graph, the driver refuses some queries about memory, and the refusal
 * spoils the job's capture. It refuses none on a thread in relaxed mode. */
static bool ask_relaxed_with(enum query query, uintptr_t a, uintptr_t b, uintptr_t c)
{
    int mode = CUDA_CAPTURE_RELAXED;
    bool exchanged = ask(EXCHANGE_CAPTURE_MODE, &mode, 0, 0);
    bool answered = ask(query, a, b, c);
    if (exchanged)
        ask(EXCHANGE_CAPTURE_MODE, &mode, 0, 0);
    return answered;
}

#define ask_relaxed(query, a, b, c) \
    ask_relaxed_with(query, (uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c))

bool driver_is_simulated(void)
{
    return find(IS_SIMULATED);
}

bool driver_is_initialized(void)
{
    uint64_t context = 0;
    query_function *function = find(GET_CONTEXT);
    return function && function((uintptr_t)&context, 0, 0, 0) == CUDA_OK;
}

int driver_version(void)
{
    int version = 0;
    ask(GET_VERSION, &version, 0, 0);
    return version;
}

static bool has_attribute(int device, int attribute)
{
    int value = 0;
    return ask(GET_ATTRIBUTE, &value, attribute, device) && value;
}

bool driver_identify(int device, struct device_identity *identity)
{
    uint8_t uuid[16] = {0};
    *identity = (struct device_identity){0};
    bool has_name = ask(GET_NAME, identity->name, sizeof identity->name - 1, device);
    if (ask(GET_UUID, uuid, device, 0)) {
        char *at = stpcpy(identity->uuid, strstr(identity->name, " MIG ") ? "MIG" : "GPU");
        for (size_t i = 0; i < sizeof uuid; i++) {
            bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
            at += snprintf(at, 4, "%s%02x", starts_group ? "-" : "", uuid[i]);
        }
    }
    if (!ask(GET_BUS_ID, identity->bus_id, sizeof identity->bus_id - 1, device))
        *identity->bus_id = '\0';
    /* A GH200 has memory of its own, but is coherent with the host, whose kernel may use that. */
    identity->integrated = has_attribute(device, CUDA_DEVICE_INTEGRATED) ||
                           has_attribute(device, CUDA_DEVICE_USES_HOST_PAGES);
    identity->under_mps = has_attribute(device, CUDA_DEVICE_MPS);
    return has_name && ask(GET_CAPACITY, &identity->capacity, device, 0);
}

static int driver_current_device(void)
{
    int device = -1;
    return ask(GET_DEVICE, &device, 0, 0) ? device : -1;
}

uint16_t current_device(void)
{
    int device = driver_current_device();
    return device < 0 ? 0 : (uint16_t)device;
}

uint64_t driver_current_context(void)
{
    uint64_t context = 0;
    return ask(GET_CONTEXT, &context, 0, 0) ? context : 0;
}

bool driver_primary_may_be_active(int device)
{
    unsigned flags = 0;
    int active = 0;
    return !ask(GET_PRIMARY_STATE, device, &flags, &active) || active;
}

bool driver_is_capturing(uint64_t stream)
{
    /* Of the two streams that 0 can mean, only the thread's own can be captured. */
    int state = 0;
    return ask(GET_CAPTURE_STATE, stream ? stream : CUDA_STREAM_PER_THREAD, &state, 0) && state;
}

void driver_memory(int device, uint64_t *free, uint64_t *capacity)
{
    if (driver_current_device() != device || !ask_relaxed(GET_MEMORY, free, capacity, 0))
        *free = *capacity = UNKNOWN;
}

void driver_locate(uint64_t address, int *device, uint64_t *pool)
{
    int found_device = 0;
    uint64_t found_pool = 0;
    if (ask_relaxed(GET_POINTER_ATTRIBUTE, &found_device, CUDA_POINTER_DEVICE, address))
        *device = found_device;
    if (ask_relaxed(GET_POINTER_ATTRIBUTE, &found_pool, CUDA_POINTER_POOL, address))
        *pool = found_pool;
}

uint64_t driver_pool_reserved(uint64_t pool)
{
    uint64_t reserved = 0;
    return ask_relaxed(GET_POOL_ATTRIBUTE, pool, CUDA_POOL_RESERVED, &reserved) ? reserved
                                                                                : UNKNOWN;
}

uint64_t driver_graphs_reserved(int device)
{
    uint64_t reserved = 0;
    return ask_relaxed(GET_GRAPH_ATTRIBUTE, device, CUDA_GRAPH_RESERVED, &reserved) ? reserved
                                                                                    : UNKNOWN;
}

void *driver_entry_point(const char *name, int version, uint64_t flags)
{
    void *function = NULL;
    ask_with(GET_ENTRY_POINT, (uintptr_t)name, (uintptr_t)&function, (uintptr_t)version, flags);
    return function;
}

void driver_check_loaded(void *found)
{
    *(bool *)found = library_named(DRIVER_LIBRARY) != NULL;
}
