/* Device memory that has a handle and no address: arrays and modules. A handle is the object's
 * address, so that handle values are reused. */
#include <stdlib.h>

#include "driver.h"

struct holding {
    enum holding_kind kind;
    CUcontext context; /* NULL for a library that is loaded in none */
    uint64_t bytes;
    struct holding *next;
};

static struct holding *holdings;

static uint64_t *total_of(CUcontext context, enum holding_kind kind)
{
    struct cusim_totals *totals = &context->device->totals;
    return kind == HOLDING_ARRAY || kind == HOLDING_MIPMAP ? &totals->arrays : &totals->modules;
}

CUresult holding_create(enum holding_kind kind, uint64_t bytes, void **handle)
{
    CUcontext context = context_current();
    if (!handle)
        return CUDA_ERROR_INVALID_VALUE;
    if (context && !device_take(context->device, total_of(context, kind), bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct holding *holding = new_object(sizeof *holding);
    *holding = (struct holding){kind, context, bytes, holdings};
    *handle = holdings = holding;
    return CUDA_SUCCESS;
}

static void give_back(struct holding *holding)
{
    CUcontext context = holding->context;
    if (context)
        device_give_back(context->device, total_of(context, holding->kind), holding->bytes);
    holding->context = NULL;
}

static void destroy(struct holding **link)
{
    struct holding *holding = *link;
    give_back(holding);
    kernels_drop_owner(holding);
    *link = holding->next;
    free(holding);
}

static struct holding **find(enum holding_kind kind, const void *handle)
{
    struct holding **link = &holdings;
    while (*link && *link != handle)
        link = &(*link)->next;
    return *link && (*link)->kind == kind ? link : NULL;
}

bool holding_exists(enum holding_kind kind, const void *handle)
{
    return find(kind, handle) != NULL;
}

CUresult holding_destroy(enum holding_kind kind, void *handle)
{
    struct holding **link = find(kind, handle);
    if (!link)
        return CUDA_ERROR_INVALID_HANDLE;
    destroy(link);
    return CUDA_SUCCESS;
}

/* A library's handle belongs to no context, so only its memory goes. */
void holdings_drop_context(CUcontext context)
{
    for (struct holding **link = &holdings; *link;) {
        if ((*link)->context != context)
            link = &(*link)->next;
        else if ((*link)->kind == HOLDING_LIBRARY)
            give_back(*link);
        else
            destroy(link);
    }
}
