/* Tensors for the safety_* programs, through a stand-in for PyTorch that is loaded late. */
#pragma once

#include "../../bench/libc10.h"
#include "safety.h"

#include <dlfcn.h>

static __typeof__(report_tensor) *report;

static inline void load_reporter(void)
{
    MUST(dlopen("libsafety_c10.so", RTLD_NOW | RTLD_GLOBAL));
    MUST(report = dlsym(RTLD_DEFAULT, REPORT_TENSOR));
}

/* The only tensor of the only segment, which it fills. A `sign` of -1 frees it. */
enum { LONE_BYTES = 2 << 20 };

static inline void report_lone_tensor(void *segment, int64_t sign)
{
    report((uintptr_t)segment, sign * LONE_BYTES, sign > 0 ? LONE_BYTES : 0, LONE_BYTES, 1);
}
