/* What cuDNN's two interfaces share. */
#ifndef CUSIM_CUDNN_H
#define CUSIM_CUDNN_H

#include <stdint.h>

#include "../runtime/versions.h"

enum { CUDNN_SUCCESS = 0, CUDNN_ALLOCATION_FAILED = CUSIM_CUDNN_MAJOR >= 9 ? 4004 : 2 };
enum { ENGINE_COUNT = 3 };

/* `elements` is of the operation's largest tensor. */
static inline int64_t workspace_bytes(int64_t engine, int64_t elements)
{
    static const int64_t bytes_per_element[ENGINE_COUNT] = {16, 4, 0};
    return elements * bytes_per_element[engine];
}

#endif
