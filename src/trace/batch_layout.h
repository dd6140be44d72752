/* What a batch's encoder and its decoder must agree on. */
#pragma once

#include "trace/event.h"

enum {
    NEW_CONTEXT = 0x40,    /* device, thread or flags differ from the previous event's */
    UNUSUAL_TOTALS = 0x80, /* PyTorch's totals are not the predicted ones */
    LABEL_SLOTS = 4096,
};

/* What a link leads to: an earlier allocation or free. */
struct past_tensor {
    uint64_t address, size;
    uint32_t stack;
};

static inline bool is_tensor(unsigned kind)
{
    return kind == EVENT_TENSOR_ALLOC || kind == EVENT_TENSOR_FREE;
}
