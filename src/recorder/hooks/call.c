#include "recorder/hooks/call.h"

#include "recorder/shared/state.h"

#include <errno.h>

PER_THREAD struct nesting nesting;

int call_real(struct call *call)
{
    const void *outer_caller = nesting.torch_caller;
    nesting.torch_caller = call->torch_caller;
    this_thread.busy = false;
    errno = call->job_errno;
    int result = call_directly(call);
    call->job_errno = errno;
    this_thread.busy = true;
    nesting.torch_caller = outer_caller;
    return result;
}

bool call_once(struct call *call, int *result)
{
    uint32_t records = nesting.records;
    *result = call_real(call);
    return nesting.records++ == records && settings_allow(PART_DRIVER) &&
           recorder.state != RECORDER_STOPPED;
}
