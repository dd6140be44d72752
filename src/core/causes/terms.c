#include "core/causes/terms.h"

#include "base/packages.h"
#include "core/stacks/stack.h"

/* Every row that matches a frame counts. Bundles keep only the words in tools/bundle/public.c. */
static const struct {
    const char *file; /* how its path begins, from the package down */
    unsigned terms;
} files[] = {
    {"transformers/trainer.py", IN_TRAINER},
    {"transformers/models/", IN_TRANSFORMERS},
    {"transformers/modeling_utils.py", IN_TRANSFORMERS},
    {"transformers/core_model_loading.py", IN_TRANSFORMERS},
    {"transformers/generation/", IN_TRANSFORMERS | IN_GENERATE},
    {"diffusers/models/", IN_DIFFUSERS},
    {"diffusers/models/autoencoders/", IN_AUTOENCODER},
    {"diffusers/pipelines/", IN_DIFFUSERS | IN_PIPELINE},
    {"lightning/pytorch/", IN_LIGHTNING},
    {"pytorch_lightning/", IN_LIGHTNING},
    {"timm/models/", IN_TIMM},
    {"sentence_transformers/", IN_SENTENCE_TRANSFORMERS},
    {"peft/", IN_PEFT},
    {"torch/distributed/fsdp/fully_sharded_data_parallel.py", IN_FSDP1},
    {"torch/distributed/fsdp/_flat_param.py", IN_FSDP1},
    {"torch/distributed/fsdp/_fully_shard/", IN_FSDP2},
    {"torch/distributed/fsdp/_state_dict_utils.py", IN_FSDP1},
    {"torch/distributed/fsdp/_runtime_utils.py", IN_FSDP1},
    {"torch/nn/parallel/comm.py", IN_GATHER},
    {"torch/optim/lbfgs.py", IN_LBFGS},
    {"accelerate/accelerator.py", IN_ACCELERATE},
    {"vllm/", IN_VLLM},
    {"torch/optim/adam.py", IN_ADAM},
    {"torch/optim/adamw.py", IN_ADAM},
    {"torch/distributed/optim/zero_redundancy_optimizer.py", IN_ZERO_OPTIMIZER},
};

unsigned terms_of(const struct catalog *catalog, uint32_t stack)
{
    AUTO_FREE frame_list frames = {0};
    unsigned terms = catalog_stack_calls(catalog, stack, "attention_math") ? IN_MATH_ATTENTION : 0;
    frames_merge(&frames, catalog, stack);
    vec_each (frame, &frames) {
        const char *file = (*frame)->python ? path_in_package((*frame)->file) : NULL;
        for (size_t i = 0; file && i < COUNT_OF(files); i++)
            terms |= starts_with(file, files[i].file) ? files[i].terms : 0;
        if (file && (*frame)->phase == PHASE_SETUP &&
            strcmp((*frame)->function, "__deepcopy__") == 0)
            terms |= IN_DEEPCOPY;
        terms |= ends_with((*frame)->file, "/concurrent/futures/thread.py") ? IN_WORKER : 0;
        terms |= (*frame)->cell ? IN_NOTEBOOK : 0;
        terms |= (*frame)->traits & TRAIT_EVALUATION ? IN_EVALUATION : 0;
    }
    return terms;
}
