/* The inside of the runtime stand-in. It keeps no memory state: all of that is the driver's. */
#ifndef CUSIM_RUNTIME_H
#define CUSIM_RUNTIME_H

#include "client.h"
#include "versions.h"

cudaError_t runtime_start(void);
cudaError_t runtime_start_context(void);

/* Keeps an error as the thread's last one, and returns it. */
cudaError_t runtime_finish(cudaError_t status);

/* The body of a runtime call that is one driver call, without or with a context. */
#define FORWARD(start, call)                                       \
    __extension__({                                                \
        cudaError_t start_status = start();                        \
        runtime_finish(start_status ? start_status : driver.call); \
    })
#define IN_DRIVER(call) FORWARD(runtime_start, call)
#define IN_CONTEXT(call) FORWARD(runtime_start_context, call)

#endif
