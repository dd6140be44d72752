/* Autograd's threads have no Python frames, so their stacks are continued in the call of backward()
 * that they work for. These hooks tell which threads those are, and when that call runs. */
#include "recorder/hooks/call.h"
#include "recorder/shared/state.h"
#include "recorder/stacks/stacks.h"

#include <errno.h>

#define ENGINE_EXECUTE                                                                         \
    "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_" \
    "EEbbbS7_"

/* Engine::thread_init, in which an autograd thread spends its life. */
int on_autograd_thread_call(struct call *call)
{
    this_thread.is_autograd = true;
    return call_real(call);
}

/* Engine::execute returns a std::vector, and has too many arguments for the table of hooks. */
struct tensor_list {
    void *begin, *end, *capacity;
};

/* A checkpoint's inner backward runs on an autograd thread, still under the outer one. */
static bool is_outermost_backward(void)
{
    return recorder_is_active() && !this_thread.is_autograd;
}

static void *enter_backward(const char *name, const void *caller)
{
    int job_errno = errno;
    void *real = function_seen_from(name, caller);
    if (is_outermost_backward())
        stacks_enter_backward();
    errno = job_errno;
    return real;
}

static struct tensor_list leave_backward(struct tensor_list gradients)
{
    if (is_outermost_backward())
        stacks_leave_backward();
    return gradients;
}

#define EXECUTE_PARAMETERS                                                                   \
    void *engine, const void *roots, const void *inputs, bool keep_graph, bool create_graph, \
        bool accumulate, const void *outputs

EXPORTED struct tensor_list engine_execute(EXECUTE_PARAMETERS) __asm__(ENGINE_EXECUTE);

struct tensor_list engine_execute(EXECUTE_PARAMETERS)
{
    __typeof__(engine_execute) *real = enter_backward(ENGINE_EXECUTE, __builtin_return_address(0));
    return leave_backward(
        real(engine, roots, inputs, keep_graph, create_graph, accumulate, outputs));
}

/* PyTorch 2.16 has one more argument. */
EXPORTED struct tensor_list engine_execute_2_16(EXECUTE_PARAMETERS,
                                                bool option) __asm__(ENGINE_EXECUTE "b");

struct tensor_list engine_execute_2_16(EXECUTE_PARAMETERS, bool option)
{
    __typeof__(engine_execute_2_16) *real =
        enter_backward(ENGINE_EXECUTE "b", __builtin_return_address(0));
    return leave_backward(
        real(engine, roots, inputs, keep_graph, create_graph, accumulate, outputs, option));
}
