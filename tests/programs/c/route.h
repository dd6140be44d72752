/* Reaches a CUDA function by the route that a test chose: "linked", "dlsym" or "proc-address". */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda_api.h"
#include "entry_points.h"

#define CALL(function, ...) ((__typeof__(function) *)by_route(#function, function))(__VA_ARGS__)
#define MUST(call) must(call, #call)

static const char *route = "linked";

static inline void must(int result, const char *call)
{
    if (result) {
        fprintf(stderr, "%s gave error %d\n", call, result);
        exit(1);
    }
}

static inline void *by_proc_address(const char *symbol)
{
#define PLAIN_ROW(name, version, symbol) {#symbol, #name, version, 0},
#define STREAM_ROWS(name, version, symbol)                            \
    PLAIN_ROW(name, version, symbol){#symbol "_ptsz", #name, version, \
                                     CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM},
    static const struct {
        const char *symbol, *name;
        int version, flags;
    } rows[] = {RUNTIME_ENTRY_POINTS(PLAIN_ROW, STREAM_ROWS)
                    DRIVER_ONLY_ENTRY_POINTS(PLAIN_ROW, STREAM_ROWS)};
    void *function = NULL;
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        if (strcmp(rows[i].symbol, symbol) == 0)
            MUST(
                cuGetProcAddress_v2(rows[i].name, &function, rows[i].version, rows[i].flags, NULL));
    return function;
}

/* The runtime has no cuGetProcAddress, so on that route its functions are found by dlsym. */
static inline void *by_route(const char *symbol, void *linked)
{
    if (strcmp(route, "linked") == 0)
        return linked;
    bool in_runtime = strncmp(symbol, "cuda", 4) == 0;
    void *function =
        in_runtime || strcmp(route, "dlsym") == 0
            ? dlsym(dlopen(in_runtime ? "libcudart.so.13" : "libcuda.so.1", RTLD_NOW), symbol)
            : by_proc_address(symbol);
    must(!function, symbol);
    return function;
}
