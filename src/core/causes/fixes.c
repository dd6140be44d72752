#include "core/causes/fixes.h"

#include "core/causes/terms.h"

#define FIX_ROW(name, id, is_drastic) {id, is_drastic},
static const struct {
    const char *id;
    bool is_drastic;
} fixes[] = {FIXES(FIX_ROW)};

#define HF_TRAINER (IN_TRAINER | IN_TRANSFORMERS)

/* A fix gets the first of its rows whose terms all hold, so its last row has none. A $ stands for
 * the name that the rule gives. tests/core/test_advice_names_torch.py looks up each option. */
static const struct wording {
    enum fix_kind kind;
    unsigned terms;
    const char *text;
} wordings[] = {
    /* Activations. */
    {FIX_SMALLER_BATCH, IN_TRAINER | IN_EVALUATION, "Lower per_device_eval_batch_size$."},
    {FIX_SMALLER_BATCH, IN_TRAINER | IN_TRAINING,
     "Lower per_device_train_batch_size$, and raise gradient_accumulation_steps to match."},
    {FIX_SMALLER_BATCH, IN_LIGHTNING | IN_EVALUATION, "Lower the evaluation's batch_size$."},
    {FIX_SMALLER_BATCH, IN_LIGHTNING | IN_TRAINING,
     "Lower the DataLoader's batch_size$, and raise accumulate_grad_batches to match."},
    {FIX_SMALLER_BATCH, IN_TRAINING, "Lower the batch size$, and accumulate gradients to match."},
    {FIX_SMALLER_BATCH, IN_SENTENCE_TRANSFORMERS, "Lower encode()'s batch_size$."},
    {FIX_SMALLER_BATCH, IN_GENERATE, "Give generate() a smaller batch$."},
    {FIX_SMALLER_BATCH, 0, "Lower the batch size$."},
    {FIX_SMALLER_CALL, IN_TRAINER | IN_EVALUATION, "Lower per_device_eval_batch_size: it is $."},
    {FIX_SMALLER_CALL, 0, "Split this call's batch, or lower it: it is $."},
    {FIX_SHORTER_CALL, 0, "Give this call shorter or smaller inputs: its tensors are $."},
    {FIX_SHORTER_INPUTS, IN_DIFFUSERS, "Lower the height and width, or the number of frames."},
    {FIX_SHORTER_INPUTS, IN_TRANSFORMERS,
     "Shorten the inputs; for text, tokenize with truncation=True and a lower max_length."},
    {FIX_SHORTER_INPUTS, 0, "Make each input shorter or smaller."},
    {FIX_CHECKPOINTING, IN_DIFFUSERS, "Call enable_gradient_checkpointing() on the model."},
    {FIX_CHECKPOINTING, HF_TRAINER, "Set gradient_checkpointing=True in TrainingArguments."},
    {FIX_CHECKPOINTING, IN_TRANSFORMERS, "Call model.gradient_checkpointing_enable()."},
    {FIX_CHECKPOINTING, IN_TIMM, "Call model.set_grad_checkpointing()."},
    {FIX_CHECKPOINTING, WITH_NAME,
     "Use gradient checkpointing: call each layer in $ through "
     "torch.utils.checkpoint.checkpoint(layer, x, use_reentrant=False)."},
    {FIX_CHECKPOINTING, 0,
     "Use gradient checkpointing: call the model's blocks through "
     "torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False)."},
    {FIX_TRAIN_MODE, WITH_NAME,
     "Call $.train(), and freeze it with requires_grad_(False) rather than eval()."},
    {FIX_TRAIN_MODE, 0, "Call train() on it, and freeze it with requires_grad_(False)."},
    {FIX_AUTOCAST, IN_TRAINER, "Set bf16=True in TrainingArguments."},
    {FIX_AUTOCAST, IN_LIGHTNING, "Give the Trainer precision=\"bf16-mixed\"."},
    {FIX_AUTOCAST, 0, "Run the forward pass under torch.autocast(\"cuda\", torch.bfloat16)."},
    {FIX_NO_GRAD, IN_DOUBT | WITH_NAME,
     "If no gradient has to flow through $, run it under torch.no_grad()."},
    {FIX_NO_GRAD, IN_DOUBT, "If that call does not train, run it under torch.no_grad()."},
    {FIX_NO_GRAD, WITH_NAME, "Run $ under torch.no_grad(); model.eval() alone does not do that."},
    {FIX_NO_GRAD, 0, "Run it under torch.no_grad(); model.eval() alone does not do that."},
    {FIX_BACKWARD_SOONER, IN_DOUBT,
     "If those calls train, call backward() inside the loop, on each part's loss; if they do not, "
     "run them under torch.no_grad()."},
    {FIX_BACKWARD_SOONER, 0,
     "Call backward() inside the loop, on each part's loss, and detach() what the next part takes "
     "over; or unroll fewer calls."},
    {FIX_CAP_INPUTS, IN_TRANSFORMERS,
     "Cap the inputs' length (truncation=True, max_length), or batch by total tokens."},
    {FIX_CAP_INPUTS, 0, "Cap the length or size of inputs, or batch by total tokens or pixels."},
    {FIX_NO_LAYER_OUTPUTS, IN_GENERATE,
     "Leave generate()'s output_scores, output_logits, output_hidden_states and output_attentions "
     "False."},
    {FIX_NO_LAYER_OUTPUTS, 0,
     "Leave output_hidden_states and output_attentions False, and take only the layer that you "
     "need."},

    /* Temporaries. */
    {FIX_CHUNK, IN_DOUBT,
     "Compute that line in chunks of its first dimension; for distances between all pairs, use "
     "torch.cdist."},
    {FIX_CHUNK, 0, "Compute those lines in chunks of their first dimension, or in place."},
    {FIX_TILE, IN_AUTOENCODER, "Call vae.enable_tiling(), and vae.enable_slicing() for a batch."},
    {FIX_TILE, 0, "Run the model on tiles of the input, one at a time."},
    {FIX_FUSED_ATTENTION, IN_MATH_ATTENTION,
     "Attention used the quadratic math kernel. Run it under "
     "sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION), which says why if it cannot be used."},
    {FIX_FUSED_ATTENTION, IN_DOUBT,
     "If that is attention, use torch.nn.functional.scaled_dot_product_attention."},
    {FIX_FUSED_ATTENTION, IN_DIFFUSERS,
     "Use fused attention: model.set_attn_processor(AttnProcessor2_0())."},
    {FIX_FUSED_ATTENTION, IN_TRANSFORMERS,
     "Load the model with attn_implementation=\"sdpa\", and leave output_attentions False."},
    {FIX_FUSED_ATTENTION, 0,
     "Replace that attention with torch.nn.functional.scaled_dot_product_attention."},
    {FIX_CHUNKED_LOSS, HF_TRAINER | IN_TRAINING,
     "Compute the logits and the loss in chunks of tokens; for the model's own loss, "
     "use_liger_kernel=True does."},
    {FIX_CHUNKED_LOSS, IN_TRAINING,
     "Compute the logits and the loss in chunks of tokens, each under "
     "torch.utils.checkpoint.checkpoint()."},
    {FIX_CHUNKED_LOSS, 0, "Compute the logits and what follows them in chunks of tokens."},
    {FIX_LAST_LOGITS, IN_TRANSFORMERS,
     "If only the last token's logits are read, pass logits_to_keep=1."},
    {FIX_LAST_LOGITS, 0,
     "If only the last token's logits are read, give the output layer hidden[:, -1:]."},
    {FIX_GATHER_LESS, 0,
     "Compute the loss inside forward(), so that DataParallel gathers only that; or use "
     "DistributedDataParallel."},
    {FIX_CHECK_SHAPES, 0,
     "Check that line's shapes for unmeant broadcasting, such as (N, 1) against (N,), or an input "
     "far longer than meant."},

    /* The KV cache. */
    {FIX_NO_CACHE, 0, "Unless you generate from that call, pass use_cache=False."},
    {FIX_FEWER_SEQUENCES, IN_GENERATE,
     "Give generate() fewer sequences at once$: a smaller batch, num_beams or "
     "num_return_sequences."},
    {FIX_FEWER_SEQUENCES, 0, "Run fewer sequences at once$."},
    {FIX_FEWER_TOKENS, IN_GENERATE, "Lower max_new_tokens, or shorten the prompts."},
    {FIX_FEWER_TOKENS, 0, "Generate fewer tokens, or drop the oldest from the cache."},
    {FIX_OFFLOAD_CACHE, IN_GENERATE, "Pass cache_implementation=\"offloaded\" to generate()."},
    {FIX_OFFLOAD_CACHE, 0, "Keep the cache on the CPU, and move one layer's over at a time."},

    /* Weights. */
    {FIX_HALF_PRECISION, IN_DIFFUSERS, "Load it with torch_dtype=torch.bfloat16 or torch.float16."},
    {FIX_HALF_PRECISION, IN_TRANSFORMERS,
     "Load the model with dtype=torch.bfloat16 (torch_dtype before transformers 4.56)."},
    {FIX_HALF_PRECISION, 0,
     "Use half precision for the weights: model.to(torch.bfloat16) before it goes to the GPU."},
    {FIX_SINGLE_PRECISION, 0, "Use float32 rather than float64: call .float() on model and data."},
    {FIX_QUANTIZE, IN_TRANSFORMERS,
     "Load quantized weights: quantization_config=BitsAndBytesConfig(load_in_4bit=True)."},
    {FIX_QUANTIZE, 0, "Use quantized weights, or a smaller model."},
    {FIX_OFFLOAD_WEIGHTS, IN_PIPELINE,
     "Call pipe.enable_sequential_cpu_offload() in place of pipe.to(\"cuda\")."},
    {FIX_OFFLOAD_WEIGHTS, IN_TRANSFORMERS,
     "Load it with device_map=\"auto\", which offloads layers to other GPUs and the CPU."},
    {FIX_OFFLOAD_WEIGHTS, 0, "Offload some layers to another GPU, or to the CPU until they run."},
    {FIX_SMALLER_LAYER, WITH_NAME, "Make $ smaller, as by pooling its input or by fewer rows."},
    {FIX_SMALLER_LAYER, 0, "Make that layer smaller, as by pooling its input or by fewer rows."},
    {FIX_KEEP_DTYPE, IN_PEFT,
     "Keep the weights' dtype: prepare_model_for_kbit_training() casts all that are not "
     "quantized."},
    {FIX_KEEP_DTYPE, 0, "Keep the weights' dtype: drop the cast at $, or cast only what trains."},
    {FIX_AUTOCAST_CACHE, 0,
     "Cast the weights once: put one torch.autocast(cache_enabled=True) around the whole loop, or "
     "keep frozen weights in that dtype."},
    {FIX_COPY_ON_CPU, IN_DEEPCOPY,
     "Keep that copy on the CPU, or do without it: copy.deepcopy() puts it on the same GPU."},
    {FIX_COPY_ON_CPU, WITH_NAME,
     "Keep $ on the CPU: copy each weight with .to(\"cpu\", copy=True)."},
    {FIX_COPY_ON_CPU, 0,
     "Keep that copy on the CPU: copy each weight with .to(\"cpu\", copy=True)."},
    {FIX_OFFLOAD_MODEL, IN_DOUBT | WITH_NAME,
     "Unless both are needed at once, del $ or move it to the CPU before this model is loaded."},
    {FIX_OFFLOAD_MODEL, IN_PIPELINE,
     "Call pipe.enable_model_cpu_offload() in place of pipe.to(\"cuda\")."},
    {FIX_OFFLOAD_MODEL, WITH_NAME, "Call $.to(\"cpu\") until it is needed, or del it."},
    {FIX_OFFLOAD_MODEL, 0,
     "Move each idle model to the CPU until it is needed, or do not load it."},
    {FIX_OFFLOAD_BETWEEN_CALLS, WITH_NAME,
     "Keep $ on the CPU between its calls, or compute its results beforehand."},
    {FIX_OFFLOAD_BETWEEN_CALLS, 0, "Keep each model on the CPU between its calls."},
    {FIX_LOAD_ON_CPU, 0,
     "Load with map_location=\"cpu\", and del the checkpoint after load_state_dict()."},
    {FIX_SAVE_ON_CPU, IN_FSDP1,
     "Gather it with FullStateDictConfig(offload_to_cpu=True, rank0_only=True), or save shards."},
    {FIX_SAVE_ON_CPU, IN_FSDP2,
     "Gather it with StateDictOptions(cpu_offload=True), or save shards."},
    {FIX_SAVE_ON_CPU, 0, "Move each tensor to the CPU as it is made, or save shards."},

    /* Gradients and optimizer state. */
    {FIX_SHARD, IN_TRAINER,
     "Shard weights and state across the ranks: set fsdp=\"full_shard auto_wrap\"."},
    {FIX_SHARD, IN_LIGHTNING, "Shard weights and state across the ranks: set strategy=\"fsdp\"."},
    {FIX_SHARD, 0, "Shard weights and state across the ranks: call fully_shard on each layer."},
    {FIX_SHARD_ON_MORE_GPUS, 0,
     "Shard the model over several GPUs, with fully_shard on each layer."},
    {FIX_MORE_SHARDS, 0,
     "Run on more GPUs, so that each one's part is smaller, or offload to the CPU."},
    {FIX_SHARD_LAYERS, IN_FSDP2, "Call fully_shard on each layer, and then on the model."},
    {FIX_SHARD_LAYERS, 0,
     "Wrap each layer: give FSDP auto_wrap_policy=ModuleWrapPolicy({the layer's class})."},
    {FIX_GATHER_ON_CPU, IN_FSDP1,
     "Give summon_full_params() offload_to_cpu=True and rank0_only=True."},
    {FIX_GATHER_ON_CPU, 0, "Unshard one layer at a time, and call its reshard() before the next."},
    {FIX_RESHARD, IN_FSDP2, "Give fully_shard reshard_after_forward=True."},
    {FIX_RESHARD, 0, "Give FSDP sharding_strategy=ShardingStrategy.FULL_SHARD."},
    {FIX_SYNC_GRADIENTS, IN_TRAINER,
     "Avoid no_sync: set sync_each_batch to True in accelerator_config's "
     "gradient_accumulation_kwargs."},
    {FIX_SYNC_GRADIENTS, IN_FSDP2,
     "Synchronize gradients in every micro-batch: drop set_requires_gradient_sync(False) or "
     "no_sync."},
    {FIX_SYNC_GRADIENTS, 0,
     "Synchronize gradients in every micro-batch: drop no_sync(), or in Accelerate set "
     "sync_each_batch=True."},
    {FIX_SMALL_OPTIMIZER, IN_TRAINER, "Set optim=\"adamw_8bit\" in TrainingArguments."},
    {FIX_SMALL_OPTIMIZER, 0, "Use an 8-bit optimizer, such as bitsandbytes.optim.AdamW8bit."},
    {FIX_FUSED_OPTIMIZER, IN_TRAINER | IN_ADAM,
     "Set optim=\"adamw_torch_fused\" in TrainingArguments."},
    {FIX_FUSED_OPTIMIZER, IN_ADAM, "Give the optimizer fused=True, which needs no temporaries."},
    {FIX_FUSED_OPTIMIZER, 0,
     "Give the optimizer foreach=False, so that it takes one weight at a time."},
    {FIX_ADAPTERS, IN_TRANSFORMERS, "Train adapters alone: get_peft_model(model, LoraConfig())."},
    {FIX_ADAPTERS, 0, "Train fewer weights: freeze some layers with requires_grad_(False)."},
    {FIX_CLEAR_GRADIENTS, 0, "Call zero_grad(set_to_none=True) right after the optimizer's step."},
    {FIX_BUCKET_VIEWS, 0, "Give DistributedDataParallel gradient_as_bucket_view=True."},

    {FIX_NO_BUCKETS, IN_ACCELERATE,
     "If that model does not train, use accelerator.prepare_model(model, evaluation_mode=True)."},
    {FIX_NO_BUCKETS, 0, "If that model does not train, do not wrap it in DistributedDataParallel."},
    {FIX_SHORTER_HISTORY, 0, "Give LBFGS a lower history_size."},
    {FIX_RELEASE_OPTIMIZER, 0,
     "If training is over, call zero_grad(set_to_none=True) and del the optimizer before this."},

    /* What the program keeps. */
    {FIX_RELEASE, IN_DOUBT,
     "del the tensors that the job is done with; the report lists their holders."},
    {FIX_RELEASE, WITH_NAME, "Write del $ once you are done with it."},
    {FIX_RELEASE, 0, "del those tensors once you are done with them."},
    {FIX_RELEASE_MODELS, WITH_NAME,
     "Let go of each finished model and its optimizer, or move it to the CPU: $ keeps them."},
    {FIX_RELEASE_MODELS, 0,
     "Let go of each finished model and its optimizer, or move it to the CPU."},
    {FIX_RELEASE_RESULTS, WITH_NAME, "Write del $ at the end of the loop's body."},
    {FIX_RELEASE_RESULTS, 0,
     "del those tensors at the end of the loop, or move its body into a function."},
    {FIX_RELEASE_ATTEMPT, IN_DOUBT | IN_NOTEBOOK | WITH_NAME,
     "If you no longer need what $ keeps, let go of that before you try again."},
    {FIX_RELEASE_ATTEMPT, IN_DOUBT | WITH_NAME,
     "If the retry does not need what $ keeps, let go of that first, and retry outside the except "
     "block."},
    {FIX_RELEASE_ATTEMPT, WITH_NAME, "Run `del $` before you try again."},
    {FIX_RELEASE_ATTEMPT, 0, "Let go of those tensors before you try again, unless you need them."},
    {FIX_FREE_BLOCKS, 0, "Free those blocks once they are done with, or reuse them."},
    {FIX_DETACH, WITH_NAME, "Keep .item() or .detach() in $, not a tensor with its graph."},
    {FIX_DETACH, 0,
     "Call .detach() on what one step hands to the next, and .item() on a running loss."},
    {FIX_DETACH_GRADIENTS, 0,
     "Use torch.autograd.grad() rather than backward(create_graph=True), or set each .grad to "
     "None."},
    {FIX_CLONE, WITH_NAME, "Call .clone() on the slice before it goes into $."},
    {FIX_CLONE, 0, "Call .clone() on the slice before you keep it."},
    {FIX_BOUND_CACHE, WITH_NAME, "Give the cache of $ a small maxsize, or call its cache_clear()."},
    {FIX_BOUND_CACHE, 0, "Give that cache a small maxsize, or call its cache_clear()."},
    {FIX_COLLECT, 0, "Call gc.collect() after each use, or break the cycle with del or a weakref."},
    {FIX_REDUCE_RESULTS, IN_TRAINER,
     "Reduce each batch's logits with preprocess_logits_for_metrics, as by an argmax."},
    {FIX_REDUCE_RESULTS, 0,
     "Reduce each batch's results before keeping them, as to a running metric."},
    {FIX_RESULTS_ON_CPU, IN_TRAINER | IN_EVALUATION,
     "Set eval_accumulation_steps=1, if the host has room for all results."},
    {FIX_RESULTS_ON_CPU, WITH_NAME,
     "Call .detach().cpu() or .item() on what goes into $, or clear it as you go."},
    {FIX_RESULTS_ON_CPU, IN_DOUBT,
     "Find what keeps those tensors (cutrace.dump() names it), and keep .detach().cpu() or "
     ".item()."},
    {FIX_RESULTS_ON_CPU, 0, "Move each result to the CPU with .detach().cpu() before keeping it."},
    {FIX_RETRY_OUTSIDE, 0,
     "Retry after the except block, not inside it, and keep str(error) rather than the exception."},
    {FIX_DROP_TRACEBACK, 0, "Run `" DROP_TRACEBACK_LINE "` before you try again."},
    {FIX_DATA_ON_CPU, WITH_NAME, "Keep $ on the CPU, and move a batch at a time to the GPU."},
    {FIX_DATA_ON_CPU, 0, "Keep that data on the CPU, and move a batch at a time to the GPU."},
    {FIX_SMALLER_BUFFER, IN_VLLM, "Lower gpu_memory_utilization."},
    {FIX_SMALLER_BUFFER, WITH_NAME,
     "Make $ smaller, give it a narrower dtype, or keep it on the CPU."},
    {FIX_SMALLER_BUFFER, 0,
     "Make that buffer smaller, give it a narrower dtype, or keep it on the CPU."},
    {FIX_HOLD_LESS, 0, "Hold less at once at that site, or use a larger GPU."},

    /* PyTorch's allocator. */
    {FIX_EXPANDABLE_SEGMENTS, 0, "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."},
    {FIX_EXPAND_AND_EMPTY, 0,
     "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, and call torch.cuda.empty_cache() "
     "before that line."},
    {FIX_ALLOCATE_EARLY, 0,
     "Allocate long-lived tensors before the large ones, move them to the CPU, or pad inputs to a "
     "few fixed sizes."},
    {FIX_WHATIF, 0, "Run cutrace whatif, which tries the allocator's settings on this trace."},
    {FIX_EMPTY_CACHE, 0, "Call torch.cuda.empty_cache() just before $."},
    {FIX_START_EARLY, 0,
     "Make the first such call at start-up, or leave room with "
     "torch.cuda.set_per_process_memory_fraction(0.9)."},
    {FIX_LEAVE_ROOM, 0,
     "Leave about 1 GiB outside PyTorch for kernels and libraries' handles: if the job fills the "
     "GPU on purpose, give that less."},
    {FIX_FREE_BEFORE_WAKING, 0,
     "If this line wakes the $ of tensors that are asleep, first free or offload what has taken "
     "their place."},
    {FIX_WAIT_FOR_STREAM, 0,
     "Wait for the side stream every few steps, or use wait_stream() in place of record_stream()."},
    {FIX_FEWER_COLLECTIVES, 0,
     "For collectives, limit how many are queued; before PyTorch 2.8, set "
     "TORCH_NCCL_AVOID_RECORD_STREAMS=1."},
    {FIX_FEWER_GRAPHS, 0,
     "Capture fewer sizes, the largest first, and share one pool among them: "
     "torch.cuda.graph(graph, pool=...)."},
    {FIX_RUN_EAGERLY, IN_VLLM, "Set enforce_eager=True."},
    {FIX_RUN_EAGERLY, 0,
     "Run without CUDA graphs; in torch.compile, drop mode=\"reduce-overhead\"."},

    /* Libraries, other processes and limits. */
    {FIX_SMALLER_POOL, 0, "$"},
    {FIX_FEWER_GROUPS, 0,
     "Make fewer process groups, since each has buffers of its own; or try NCCL_NVLS_ENABLE=0 or "
     "a lower NCCL_BUFFSIZE."},
    {FIX_FEWER_PLANS, 0, "Lower torch.backends.cuda.cufft_plan_cache.max_size."},
    {FIX_FREE_LIBRARY, 0,
     "Free that library's objects once they are done with, or lower its own memory setting."},
    {FIX_LAZY_LOADING, 0,
     "Load kernels on demand (CUDA_MODULE_LOADING=LAZY), and look for a raised stack or heap "
     "limit, or many CUDA graphs."},
    {FIX_LARGER_BLOCKS, 0,
     "Cut those blocks from a few large allocations, or take them from a pool, as cudaMallocAsync "
     "does."},
    {FIX_IDLE_GPU, 0,
     "Run nvidia-smi on the host, and stop that process or pick an idle GPU with "
     "CUDA_VISIBLE_DEVICES."},
    {FIX_SET_DEVICE, IN_DOUBT,
     "If they are this job's ranks, call torch.cuda.set_device(local_rank) first."},
    {FIX_SET_DEVICE, 0,
     "Call torch.cuda.set_device(local_rank) before any other use of CUDA, and give torch.load a "
     "map_location."},
    {FIX_FEWER_RANKS, 0, "If the ranks are meant to share it, start fewer of them."},
    {FIX_LESS_SHARED, 0, "Take less managed and pinned memory; --at peak lists their sites."},
    {FIX_DROP_PAGE_CACHE, 0,
     "See what the host holds with free -h. If it is the page cache, drop it: sync; echo 3 | sudo "
     "tee /proc/sys/vm/drop_caches."},
    {FIX_LESS_ON_HOST, 0,
     "Use fewer DataLoader workers, and keep less on the host: offloaded state, results moved to "
     "the CPU, a checkpoint loaded by every rank at once."},
    {FIX_RAISE_HOST_LIMIT, 0, "Raise the job's memory limit: Slurm's --mem, or the container's."},
    {FIX_PIN_LESS, 0,
     "Pin less: pin_memory=False, a lower prefetch_factor, or offloading without pinned buffers. "
     "WSL allows far less than Linux."},
    {FIX_RAISE_FRACTION, 0,
     "Raise or remove the memory fraction: torch.cuda.set_per_process_memory_fraction(), "
     "per_process_memory_fraction in PYTORCH_CUDA_ALLOC_CONF, or a library's option for it."},
    {FIX_FIND_LIMIT, IN_DOUBT,
     "If no fraction is set, look for a limit in the driver: WSL, MPS, a vGPU profile, a "
     "container's share of the GPU, or ulimit -v."},
    {FIX_FIND_LIMIT, 0,
     "Look for a quota on this process: a container's share of the GPU, MPS, a vGPU profile, "
     "ulimit -v, or a memory pool's maximum size."},
    {FIX_LIFT_ADDRESS_LIMIT, 0,
     "Lift the limit on address space: ulimit -v unlimited, or the scheduler's limit on virtual "
     "memory."},
    {FIX_RAISE_MPS_LIMIT, 0,
     "Raise CUDA_MPS_PINNED_DEVICE_MEM_LIMIT, or the MPS server's default."},
    {FIX_UPDATE_WSL, 0,
     "Update WSL and the Windows driver, give Windows more free memory or a larger page file, or "
     "run on Linux itself."},
    {FIX_LARGER_PROFILE, 0,
     "Ask for a larger vGPU profile, and check its licence with nvidia-smi -q."},
    {FIX_CHECK_LOCAL_MEMORY, 0,
     "Check the kernel's local memory (ptxas -v): a launch takes it for every thread that the GPU "
     "can hold, which can be many GiB."},
    {FIX_CHECK_RANKS, 0,
     "Look for an earlier error on another rank, or collectives called in different orders: a "
     "size like this was probably received as garbage."},
};

const char *fix_id(enum fix_kind kind)
{
    return fixes[kind].id;
}

bool fix_is_drastic(enum fix_kind kind)
{
    return fixes[kind].is_drastic;
}

void text_fix(struct text *out, enum fix_kind kind, unsigned terms, const struct text *name)
{
    terms |= name && name->plain.count ? WITH_NAME : 0;
    const struct wording *row = wordings;
    while (row < wordings + COUNT_OF(wordings) - 1 && (row->kind != kind || row->terms & ~terms))
        row++;
    ASSERT(row->kind == kind);
    size_t before = strcspn(row->text, "$");
    text_add(out, "%.*s", (int)before, row->text);
    if (row->text[before] && name)
        text_add(out, "%p", name);
    if (row->text[before])
        text_add(out, "%s", row->text + before + 1);
}
