/* What a program is doing, as told by the frameworks' own Python frames. The user's names never
 * count. Native names arrive late, so nothing here depends on them. */
#include "core/stacks/frame.h"

#include "base/packages.h"

/* The first row that matches a frame gives its meaning. */
static const struct known_frame {
    const char *file;     /* how its path begins, from the package down; empty for any package */
    const char *function; /* how it ends; NULL for any */
    enum phase phase;
    unsigned traits;
} known_frames[] = {
    {"torch/nn/modules/module.py", "_call_impl", PHASE_FORWARD, 0},
    {"torch/_functorch/_aot_autograd/runtime_wrappers.py", NULL, PHASE_PLAIN, TRAIT_COMPILED},
    {"torch/_inductor/output_code.py", "__call__", PHASE_PLAIN, TRAIT_COMPILED},
    /* A pass that replays a CUDA graph allocates only here, in the thread that called it. */
    {"torch/autograd/__init__.py", "_make_grads", PHASE_BACKWARD, 0},
    {"torch/autograd/graph.py", "_engine_run_backward", PHASE_BACKWARD, 0},

    {"torch/serialization.py", "load", PHASE_LOAD, 0},
    {"safetensors/torch.py", "load_file", PHASE_LOAD, 0},
    {"torch/optim/", "load_state_dict", PHASE_OPTIMIZER, 0},
    {"torch/", "_load_optim_state_dict", PHASE_OPTIMIZER, 0},
    {"torch/", "_flatten_optim_state_dict", PHASE_OPTIMIZER, 0},
    {"torch/", "load_state_dict", PHASE_LOAD, 0},
    {"torch/", "_load_from_state_dict", PHASE_LOAD, 0},
    {"torch/", "_load_model_state_dict", PHASE_LOAD, 0},
    {"torch/distributed/_state_dict_utils.py", NULL, PHASE_PLAIN, 0}, /* it serves both ways */
    {"torch/distributed/checkpoint/state_dict_loader.py", NULL, PHASE_LOAD, 0},
    {"torch/serialization.py", "save", PHASE_SAVE, 0},
    {"safetensors/torch.py", "save_file", PHASE_SAVE, 0},
    {"torch/", "state_dict", PHASE_SAVE, 0},
    {"", "save_pretrained", PHASE_SAVE, 0},

    {"torch/optim/optimizer.py", "wrapper", PHASE_OPTIMIZER, 0},
    {"torch/optim/", "__init__", PHASE_OPTIMIZER, 0},
    {"torch/optim/", "step", PHASE_OPTIMIZER, 0},
    {"deepspeed/runtime/zero/", "initialize_optimizer_states", PHASE_OPTIMIZER, TRAIT_SHARDED},
    {"deepspeed/runtime/zero/", "step", PHASE_OPTIMIZER, TRAIT_SHARDED},

    {"torch/nn/parallel/distributed.py", "_ddp_init_helper", PHASE_BUCKETS, 0},
    {"torch/nn/parallel/distributed.py", "_pre_forward", PHASE_BUCKETS, 0},
    {"torch/nn/modules/module.py", "_apply", PHASE_SETUP, 0},
    {"torch/nn/modules/", "__init__", PHASE_SETUP, 0},
    {"torch/nn/parameter.py", NULL, PHASE_SETUP, 0},
    {"torch/distributed/fsdp/", "__init__", PHASE_SETUP, TRAIT_SHARDED},
    {"torch/distributed/fsdp/", "fully_shard", PHASE_SETUP, TRAIT_SHARDED},
    {"", "from_pretrained", PHASE_SETUP, TRAIT_PRETRAINED},
    {"", "from_config", PHASE_SETUP, 0},
    {"transformers/core_model_loading.py", "_materialize_copy", PHASE_SETUP, TRAIT_PRETRAINED},
    {"transformers/core_model_loading.py", "_job", PHASE_SETUP, TRAIT_PRETRAINED},
    {"transformers/models/", "__init__", PHASE_SETUP, 0},
    {"accelerate/utils/modeling.py", NULL, PHASE_SETUP, 0},

    {"torch/utils/_contextlib.py", "decorate_context", PHASE_PLAIN, TRAIT_NO_GRAD},
    {"torch/autograd/grad_mode.py", "decorate_context", PHASE_PLAIN, TRAIT_NO_GRAD},
    {"transformers/generation/", NULL, PHASE_PLAIN, TRAIT_NO_GRAD | TRAIT_GENERATION},
    {"transformers/cache_utils.py", NULL, PHASE_PLAIN, TRAIT_GENERATION | TRAIT_KV_CACHE},
    {"vllm/", NULL, PHASE_PLAIN, TRAIT_NO_GRAD | TRAIT_GENERATION},
    {"transformers/trainer.py", "evaluation_loop", PHASE_PLAIN, TRAIT_NO_GRAD | TRAIT_EVALUATION},
    {"lightning/pytorch/loops/evaluation_loop.py", NULL, PHASE_PLAIN,
     TRAIT_NO_GRAD | TRAIT_EVALUATION},
    {"pytorch_lightning/loops/evaluation_loop.py", NULL, PHASE_PLAIN,
     TRAIT_NO_GRAD | TRAIT_EVALUATION},
    {"torch/utils/checkpoint.py", NULL, PHASE_PLAIN, TRAIT_CHECKPOINTING},
    {"deepspeed/runtime/activation_checkpointing/", NULL, PHASE_PLAIN, TRAIT_CHECKPOINTING},
    {"torch/distributed/distributed_c10d.py", NULL, PHASE_PLAIN, TRAIT_COLLECTIVE},
    {"torch/distributed/pipelining/", NULL, PHASE_PLAIN, TRAIT_PIPELINE},
    {"deepspeed/runtime/pipe/", NULL, PHASE_PLAIN, TRAIT_PIPELINE},
    {"megatron/core/pipeline_parallel/", NULL, PHASE_PLAIN, TRAIT_PIPELINE},
    {"torch/distributed/optim/zero_redundancy_optimizer.py", NULL, PHASE_PLAIN, TRAIT_SHARDED},
    {"torch/distributed/fsdp/", "unshard", PHASE_PLAIN, TRAIT_SHARDED | TRAIT_GATHERING},
    {"torch/distributed/fsdp/", "post_backward", PHASE_PLAIN, TRAIT_SHARDED | TRAIT_REDUCING},
    {"torch/distributed/fsdp/", "_post_backward_hook", PHASE_PLAIN, TRAIT_SHARDED | TRAIT_REDUCING},
    {"torch/distributed/fsdp/", NULL, PHASE_PLAIN, TRAIT_SHARDED},
    {"torch/nn/parallel/distributed.py", NULL, PHASE_PLAIN, TRAIT_DATA_PARALLEL},
};

/* Returns NULL if no row matches. */
static const struct known_frame *find_row(const char *path, const char *function)
{
    const char *file = path_in_package(path);
    for (size_t i = 0; file && i < COUNT_OF(known_frames); i++) {
        const struct known_frame *row = &known_frames[i];
        if ((!row->function || ends_with(function, row->function)) && starts_with(file, row->file))
            return row;
    }
    return NULL;
}

void frame_interpret(struct frame *frame)
{
    const struct known_frame *row = frame->python ? find_row(frame->file, frame->function) : NULL;
    if (row) {
        frame->phase = (uint8_t)row->phase;
        frame->traits = (uint16_t)row->traits;
    }
}

const char *known_function_ending(const char *path, const char *function)
{
    const struct known_frame *row = find_row(path, function);
    return row && row->function ? row->function : ends_with(function, CLOSURE) ? CLOSURE : NULL;
}
