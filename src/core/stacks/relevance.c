/* Which Python frames say something about an allocation, and which only pass it on. Any word that a
 * row goes by is in tools/bundle/public.c too. */
#include "core/stacks/frame.h"

#include "base/packages.h"

/* The first row that matches a frame decides. */
static const struct row {
    const char *files;     /* the ways that its path may begin, from the package down */
    const char *functions; /* NULL for any */
    enum relevance relevance;
} rows[] = {
    {"torch/_dynamo/ torch/_compile.py torch/_ops.py torch/_functorch/_aot_autograd/ "
     "torch/_functorch/aot_autograd.py torch/_inductor/output_code.py torch/fx/graph_module.py "
     "torch/fx/_lazy_graph_module.py torch/overrides.py torch/utils/_device.py "
     "torch/utils/_contextlib.py torch/amp/autocast_mode.py",
     NULL, RELEVANCE_WRAPPER},
    {"torch/", "_call_impl _wrapped_call_impl __call__ __torch_function__", RELEVANCE_WRAPPER},
    {"torch/nn/modules/module.py", "_apply <lambda>", RELEVANCE_WRAPPER},
    {"torch/nn/modules/transformer.py", NULL, RELEVANCE_MODEL},
    {"torch/distributed/fsdp/ torch/nn/parallel/", NULL, RELEVANCE_STRATEGY},
    {"torch/optim/ torch/serialization.py torch/nn/utils/clip_grad.py", NULL, RELEVANCE_SERVICE},

    {"transformers/modeling_layers.py", "__call__", RELEVANCE_WRAPPER},
    {"accelerate/utils/operations.py", "__call__ forward", RELEVANCE_WRAPPER},
    {"accelerate/hooks.py", "new_forward", RELEVANCE_WRAPPER},
    {"transformers/modeling_utils.py", "to cuda half float", RELEVANCE_PLUMBING},
    {"accelerate/accelerator.py", "backward", RELEVANCE_PLUMBING},
    {"transformers/activations.py transformers/pytorch_utils.py accelerate/optimizer.py", NULL,
     RELEVANCE_PLUMBING},
    /* Like PyTorch, these do what the line that calls them says. */
    {"torch/ bitsandbytes/ cuda/ cudf/ cupy/ cupy_backends/ cupyx/ einops/ jax/ jaxlib/ numba/ "
     "numba_cuda/ numpy/ pycuda/ rmm/ safetensors/ tensorflow/ triton/",
     NULL, RELEVANCE_PLUMBING},
};

bool is_wrapper_name(const char *function)
{
    return is_among(function, "_wrapped_call_impl _call_impl decorate_context decorate_autocast "
                              "wrapper wrapped inner _fn fn new_func _use_grad");
}

enum relevance frame_find_relevance(const struct frame *frame)
{
    if (!frame->python)
        return RELEVANCE_PLUMBING;
    const char *file = path_in_package(frame->file);
    const struct row *row = file ? rows : rows + COUNT_OF(rows);
    while (row < rows + COUNT_OF(rows) &&
           !(starts_with_any(file, row->files) &&
             (!row->functions || is_among(frame->function, row->functions))))
        row++;
    bool is_listed = row < rows + COUNT_OF(rows);
    if (is_listed && row->relevance == RELEVANCE_WRAPPER)
        return RELEVANCE_WRAPPER;
    if (frame_interest(frame) >= ORIGIN_ANONYMOUS)
        return RELEVANCE_MODEL;
    if (is_wrapper_name(frame->function))
        return RELEVANCE_WRAPPER;
    return is_listed                         ? row->relevance
           : frame->origin == ORIGIN_PACKAGE ? RELEVANCE_MODEL
                                             : RELEVANCE_PLUMBING;
}
