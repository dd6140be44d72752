#include "tools/bundle/public.h"

#include <ctype.h>

enum { LONGEST_WORD = 64 };

struct word_list public_packages = {
    .words =
        "accelerate apex bitsandbytes colossalai composer cuda cuda_bindings cuda_python cudf "
        "cupy cupy_backends cupy_cuda11x cupy_cuda12x cupy_cuda13x cupyx datasets deepspeed "
        "diffusers "
        "einops fairscale flash_attn flashinfer flax functorch huggingface_hub hydra hydra_core "
        "ipykernel ipython jax jax_cuda12_plugin jax_plugins jaxlib keras liger_kernel lightning "
        "lightning_fabric megatron megatron_core nemo numba numba_cuda numpy nvidia nvidia-cublas "
        "nvidia-cuda-cccl nvidia-cuda-cupti nvidia-cuda-nvcc nvidia-cuda-nvrtc "
        "nvidia-cuda-runtime nvidia-cudnn nvidia-cudnn-frontend nvidia-cufft nvidia-cufile "
        "nvidia-curand nvidia-cusolver nvidia-cusparse nvidia-cusparselt nvidia-ml-py nvidia-nccl "
        "nvidia-nvjitlink nvidia-nvshmem nvidia-nvtx optax peft pip pluggy pycuda pytest "
        "pytorch_lightning ray rmm safetensors sentence_transformers setuptools sglang tensorflow "
        "timm tokenizers torch torchao torchaudio torchtitan torchtune torchvision "
        "transformer_engine transformers triton trl unsloth vllm wandb xformers "};

struct word_list public_binaries = {
    .words =
        "_ctypes ld libc libc10 libc10_cuda libcublas libcublasLt libcuda libcudart libcudnn "
        "libcudnn_adv libcudnn_cnn libcudnn_cnn_infer libcudnn_cnn_train "
        "libcudnn_engines_precompiled libcudnn_graph libcudnn_ops libcudnn_ops_infer "
        "libcudnn_ops_train libcufft libcurand libcusolver libcusparse libffi libgomp libnccl "
        "libnvidia libnvrtc libpthread libpython3 libstdc++ libtorch libtorch_cpu libtorch_cuda "
        "libtorch_python python python3 "};

struct word_list common_words = {
    .words = "abi3 aarch64 backward call closure cpython dictcomp forward genexpr gnu init inner "
             "lambda linux listcomp locals main module py pyx script setcomp so start stdin string "
             "wrapped wrapper x86 x86_64 "};

struct word_list label_words = {
    .words =
        /* core/labels/module.c, and what a walk puts in a path */
    "_checkpoint_wrapped_module _fsdp_wrapped_module _orig_mod argument more self traceback "
    /* core/causes/keepers.c */
    "GenerationMixin "
    /* Python's */
    "__context__ __cause__ args cache deque defaultdict dict frozenset kwargs last_exc "
    "last_traceback last_value list OrderedDict set sys tuple "
    /* IPython's, and core/causes/leftovers.c */
    "error_in_exec get_ipython InteractiveTB tb _trait_values "
    /* PyTorch's */
    "_full_param_padded _local_shard _saved_grad_shard _sharded_param_data all_gather_outputs "
    "bias buffers exp_avg exp_avg_sq flat_param FullyShardedDataParallel grad_fn in_proj_bias "
    "in_proj_weight linear1 linear2 max_exp_avg_sq ModuleDict ModuleList momentum_buffer norm1 "
    "norm2 norm3 num_batches_tracked OptimizedModule out_proj param_groups parameters params "
    "running_mean running_var square_avg state step weight "
    /* Its optimizers, beside those that name a file of its own */
    "Adafactor ASGD Muon NAdam RAdam RMSprop Rprop SparseAdam "
    /* What many models call their parts */
    "act act_fn attention attn base_layer base_model block blocks classifier decoder default "
    "dense down_proj embed_tokens embeddings encoder experts fc fc1 fc2 features gate "
    "gate_proj head hidden_states input input_layernorm inputs inv_freq k_proj key keys layer "
    "layers lm_head logits lora_A lora_B lora_dropout mlp model o_proj output outputs "
    "past_key_values post_attention_layernorm proj q_proj qkv query rotary_emb self_attn "
    "up_proj v_proj value values "};

struct word_list setting_words = {
    .words =
        "backend bfc cuda_malloc cuda_malloc_async cuda_async cudaMallocAsync default eager "
        "expandable_segments false garbage_collection_threshold graph_capture_record_stream_reuse "
        "large_segment_size_mb lazy max_non_split_rounding_mb max_split_size_mb native no off on "
        "per_process_memory_fraction pinned_num_register_threads pinned_reserve_segment_size_mb "
        "pinned_use_background_threads pinned_use_cuda_host_register platform recorded "
        "release_lock_on_cudamalloc roundup_power2_divisions true yes "};

struct word_list gpu_words = {
    .words =
        "Ada Blackwell Design Device Edition GeForce Generation GPU Graphics GRID GTX HBM Laptop "
        "Max MIG NVIDIA nvgpu NVL Orin PCIe PRO Quadro RTX Server SFF Simulated SUPER SXM Tegra "
        "Tesla Thor TITAN with Workstation Xavier "};

/* Those that the rules go by, and their usual neighbours. */
static struct word_list library_words = {
    .words =
        "_aot_autograd _bootstrap _bootstrap_external _bootstrap_inner _call_with_frames_removed "
        "_dynamo _inductor _run_code _run_module_as_main _state_dict_utils _use_grad _worker "
        "_wrapped_call_impl activation activation_checkpointing adadelta adagrad adam adamax "
        "adamw AccumulateGrad amp apply asyncio at autocast autograd bdb bindings c10 cache_utils "
        "cached_cast checkpoint concurrent container contextlib conv core core_model_loading "
        "cProfile ctypes CUDACachingAllocator cudart cuda_malloc cudaHostAlloc cudaHostRegister "
        "cudaMallocAsync cudaMallocHost cudaMallocManaged decorate_autocast decorate_context "
        "detail distributed DistributedDataParallel distributed_c10d Engine eval_frame "
        "evaluate_function evaluation_loop execute fn fsdp function functional functools futures "
        "generate generated generation grad grad_mode graph importlib lbfgs lib lib-dynload "
        "libstdc loops loss model_executor modeling modeling_utils models modules multiprocessing "
        "native new_func nn Node normalization ops optim optimizer output_code parallel parameter "
        "pdb pickle pipe pipeline_parallel pipelining pooling PyNode _PyEval_EvalFrameDefault "
        "pytorch redispatch rnn run runpy runtime runtime_wrappers Sequential serialization sgd "
        "sparse state_dict_loader std Tensor thread thread_init thread_main threading timeit "
        "trainer training_step transformer unittest utils zero zero_grad "
        "zero_redundancy_optimizer "
        /* core/causes/terms.c */
        "__deepcopy__ _flat_param _fully_shard _runtime_utils autoencoders comm "
        "fully_sharded_data_parallel pipelines "
        /* core/stacks/relevance.c and operators.c */
        "_compile _device _lazy_graph_module __torch_function__ accelerator activations "
        "aot_autograd autocast_mode call_impl clip_grad float fx graph_module half hooks "
        "modeling_layers new_forward operations overrides pytorch_utils anonymous aten meta "
        "namespace "};

/* PyTorch's commonest operators, which also name its layers and autograd nodes. */
static struct word_list operators = {
    .words =
        "_safe_softmax abs adaptive_avg_pool2d add addcdiv addcmul addmm arange argmax avg_pool2d "
        "baddbmm "
        "batch_norm BatchNorm2d binary_cross_entropy_with_logits bmm cat cdist clamp clone concat "
        "concatenate contiguous conv1d conv2d conv3d conv_transpose2d convolution copy cos "
        "cross_entropy cross_entropy_loss CrossEntropyLoss cudnn_batch_norm cudnn_convolution "
        "cumsum div dropout einsum embedding embedding_dense empty empty_like empty_strided eq "
        "exp expand flatten full full_like gather gelu group_norm gru hstack index index_put "
        "index_select interpolate kl_div layer_norm leaky_relu lerp linear log log_softmax "
        "logsumexp lstm masked_fill matmul max max_pool2d mean min mm mse_loss mul "
        "multi_head_attention_forward MultiheadAttention neg new_empty new_empty_strided "
        "new_zeros nll_loss nll_loss_forward nonzero norm ones ones_like pad pow rand randint "
        "randn randn_like relu repeat repeat_interleave reshape rms_norm rsqrt "
        "scaled_dot_product_attention _scaled_dot_product_attention_math "
        "_scaled_dot_product_cudnn_attention _scaled_dot_product_efficient_attention "
        "_scaled_dot_product_flash_attention scatter select sigmoid silu sin slice softmax sort "
        "split sqrt stack sub sum tanh threshold to _to_copy topk tril triu upsample_bilinear2d "
        "upsample_nearest2d vstack where zeros zeros_like "};

const char *const file_starts[] = {
    "_ctypes",       "fx_generated__", "libc10",    "libc10_cuda", "libcublas",   "libcuda",
    "libcudnn",      "libcufft",       "libcurand", "libcusolver", "libcusparse", "libffi",
    "libgomp",       "libnccl",        "libnv",     "libpthread",  "libpython3",  "librmm",
    "libtensorflow", "libtorch",       NULL};

const char *const symbol_starts[] = {"__cudart",
                                     "_PyEval_EvalFrameDefault",
                                     "cublas",
                                     "cuda",
                                     "cudnn",
                                     "cufft",
                                     "cusolver",
                                     "cusparse",
                                     "empty_",
                                     "getCUDABlasLtWorkspace",
                                     "getCurrentCUDABlas",
                                     "getNew",
                                     "libcudart_static",
                                     "mm_mat1_backward",
                                     "sum_dim_IntList",
                                     "nccl",
                                     "structured_",
                                     "wrapper_CUDA_",
                                     NULL};

const char *const symbol_parts[] = {"attention_math",        "convolution", "cudnn_convolution",
                                    "raw_cudnn_convolution", "_foreach_",   NULL};

/* Returns the length of `bare`, which is LONGEST_WORD if the word is too long for any list. */
static size_t make_bare(char bare[LONGEST_WORD + 1], const char *word, size_t length)
{
    size_t count = 0;
    for (size_t i = 0; i < length && count < LONGEST_WORD; i++)
        if (word[i] != '_' && word[i] != '-')
            bare[count++] = (char)tolower((unsigned char)word[i]);
    bare[count] = '\0';
    return count;
}

uint64_t word_key(const char *word, size_t length)
{
    char bare[LONGEST_WORD + 1] = "";
    return hash_bytes(bare, make_bare(bare, word, length), 0);
}

bool is_listed(struct word_list *list, const char *word, size_t length)
{
    if (!list->keys.count)
        for (const char *at = list->words; *at; at = strchr(at, ' ') + 1)
            hash_put(&list->keys, word_key(at, strcspn(at, " ")), true);
    return hash_get(&list->keys, word_key(word, length));
}

/* Also as in "_foreach_add", "native_dropout_backward" and "MmBackward0". */
static bool names_operator(const char *word, size_t length)
{
    char bare[LONGEST_WORD + 1] = "";
    make_bare(bare, word, length);
    char *backward = strstr(bare, "backward");
    const char *rest = backward ? backward + strlen("backward") : NULL;
    if (rest && !rest[isdigit((unsigned char)*rest) != 0])
        *backward = '\0';
    const char *name = bare + (starts_with(bare, "foreach")  ? strlen("foreach")
                               : starts_with(bare, "native") ? strlen("native")
                                                             : 0);
    return is_listed(&operators, name, strlen(name));
}

bool is_library_word(const char *word, size_t length)
{
    return is_listed(&library_words, word, length) || is_listed(&public_packages, word, length) ||
           is_listed(&public_binaries, word, length) || names_operator(word, length);
}
