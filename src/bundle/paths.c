/* What is kept of a path. The parts that analysis goes by stay: see base/packages.c. */
#include "bundle/scrub.h"

#include "base/packages.h"
#include "load/folder.h"

#include <inttypes.h>

/* By the names of their distributions and of their top folders, with blanks around each. */
static const char public_packages[] =
    " accelerate apex bitsandbytes colossalai composer cuda cuda_bindings cuda_python cudf cupy "
    "cupy_backends cupy_cuda11x cupy_cuda12x cupy_cuda13x datasets deepspeed diffusers einops "
    "fairscale flash_attn flashinfer flax functorch huggingface_hub hydra hydra_core ipykernel "
    "IPython ipython jax jax_cuda12_plugin jax_plugins jaxlib keras liger_kernel lightning "
    "lightning_fabric megatron megatron_core nemo numba numba_cuda numpy nvidia optax peft pip "
    "pluggy pytest _pytest pytorch_lightning ray rmm safetensors sentence_transformers setuptools "
    "sglang tensorflow timm tokenizers torch torchao torchaudio torchtitan torchtune torchvision "
    "transformer_engine transformers triton trl unsloth vllm wandb xformers ";

static const char public_binaries[] =
    " ld libc libc10 libc10_cuda libcublas libcublasLt libcuda libcudart libcudnn libcufft "
    "libcurand "
    "libcusolver libcusparse libffi libgomp libnccl libnvidia libnvrtc libpthread libpython3 "
    "libstdc++ libtorch libtorch_cpu libtorch_cuda libtorch_python ";

/* Libraries that run from a checkout, each by two names. What lies below may be anyone's. */
static const char *const source_trees[] = {
    "/torch/nn/",          "/torch/optim/",         "/torch/autograd/",
    "/torch/distributed/", "/torch/utils/",         "/torch/cuda/",
    "/torch/amp/",         "/torch/lib/",           "/torch/_dynamo/",
    "/torch/_inductor/",   "/torch/_functorch/",    "/torch/_tensor.py",
    "/torch/_ops.py",      "/torch/functional.py",  "/torch/serialization.py",
    "/megatron/core/",     "/deepspeed/runtime/",   "/src/transformers/",
    "/src/accelerate/",    "/src/diffusers/",       "/src/peft/",
    "/trl/trainer/",       "/vllm/model_executor/", "/src/lightning/",
};

static const char *const system_folders[] = {
    "/usr/lib/x86_64-linux-gnu/",
    "/usr/lib/aarch64-linux-gnu/",
    "/lib/x86_64-linux-gnu/",
    "/lib/aarch64-linux-gnu/",
    "/usr/lib64/",
    "/lib64/",
    "/usr/local/cuda/lib64/",
    "/usr/bin/",
};
/* Folders whose names end in a user's or a pid, and that mark generated code. */
static const char *const telling_folders[] = {"/torchinductor_", "/ipykernel_"};

/* A path is hidden up to `kept`, and is the user's own from `own` on. */
struct parts {
    const char *kept, *own;
};

static bool is_listed(const char *list, const char *name, size_t length)
{
    char word[64] = " ";
    if (length + 3 > sizeof word || memchr(name, ' ', length))
        return false;
    for (size_t i = 0; i < length; i++)
        word[1 + i] = (char)(name[i] == '-' ? '_' : name[i]);
    word[1 + length] = ' ';
    return strstr(list, word);
}

bool package_is_public(const char *name, size_t length)
{
    return is_listed(public_packages, name, length) || starts_with(name, "nvidia-");
}

/* Where the last of `marks` starts in `path`, or NULL. */
static const char *find_last(const char *path, const char *const *marks, size_t count)
{
    const char *last = NULL;
    for (size_t i = 0; i < count; i++)
        for (const char *at = last ? last : path; (at = strstr(at, marks[i])); at++)
            last = at;
    return last;
}

#define FIND_LAST(path, marks) find_last(path, marks, COUNT_OF(marks))

static const char *after_folder(const char *slash)
{
    return strchrnul(slash + 1, '/') + (strchr(slash + 1, '/') != NULL);
}

static bool is_known_binary(const char *leaf)
{
    if (starts_with(leaf, "python"))
        return !leaf[strlen("python") + strspn(leaf + strlen("python"), ".0123456789t")];
    return strstr(leaf, ".so") && (starts_with(leaf, "libcudnn_") ||
                                   is_listed(public_binaries, leaf, strcspn(leaf, ".-")));
}

/* Whether ".." never leads out of the first folder of `path`. */
static bool stays_inside(const char *path)
{
    size_t depth = 0;
    for (const char *slash; (slash = strchr(path, '/')); path = slash + 1) {
        if (!starts_with(path, "../"))
            depth += slash > path && !starts_with(path, "./");
        else if (depth-- <= 1)
            return false;
    }
    return true;
}

static struct parts split(const char *path)
{
    const char *end = path + strlen(path), *leaf = path_leaf(path);
    const char *found = FIND_LAST(path, package_folders);
    if (found && stays_inside(after_folder(found))) {
        const char *package = after_folder(found);
        return (struct parts){found,
                              package_is_public(package, strcspn(package, "/.")) ? end : package};
    }
    if (!found && (found = path_standard_folder(path)) && stays_inside(after_folder(found)))
        return (struct parts){found, end};

    const char *own = is_known_binary(leaf) ? end : leaf;
    if ((found = FIND_LAST(path, source_trees)) && stays_inside(after_folder(found))) {
        const char *below = after_folder(after_folder(found) - 1);
        return (struct parts){found, below == leaf ? own : below};
    }
    for (size_t i = 0; i < COUNT_OF(system_folders); i++)
        if (starts_with(path, system_folders[i]) && path + strlen(system_folders[i]) == leaf)
            return (struct parts){path, own};
    if (leaf - path >= 5 && starts_with(leaf - 5, "/bin/"))
        return (struct parts){leaf - 5, own};
    return (struct parts){leaf > path ? leaf - 1 : path, own};
}

/* How much of "<frozen runpy>" or "<eval_with_key>.7 from FILE" is Python's or PyTorch's own. */
static size_t generated_prefix(const char *path)
{
    static const char graph[] = "<eval_with_key>";
    if (starts_with(path, graph))
        return strlen(graph) + strspn(path + strlen(graph), ".0123456789");
    return starts_with(path, "<frozen ") && !strchr(path, '/') ? strlen(path) : 0;
}

/* A snapshot may come from Windows. The caller frees the result. */
static char *with_slashes(const char *path)
{
    char *copy = memory_strdup(path);
    path_use_slashes(copy);
    return copy;
}

bool path_is_public(const char *original)
{
    char *path = with_slashes(original);
    bool is_public = generated_prefix(path) || (*path && *path != '<' && !*split(path).own);
    free(path);
    return is_public;
}

static void append_hidden(struct scrubber *scrubber, struct buffer *out, const char *path,
                          size_t length)
{
    for (size_t i = 0; i < COUNT_OF(telling_folders); i++) {
        if (memmem(path, length, telling_folders[i], strlen(telling_folders[i]))) {
            buffer_printf(out, "%s0", telling_folders[i]);
            return;
        }
    }
    buffer_printf(out, FOLDER_ALIAS "%" PRIu64, alias_number(&scrubber->folders, path, length));
}

void scrub_path(struct scrubber *scrubber, struct buffer *out, const char *original)
{
    char *path = with_slashes(original);
    struct parts parts = split(path);
    scrubber_learn_from_path(scrubber, path);
    /* Without its drive, only the capital tells Windows's library from a program's "lib". */
    if (parts.kept == path_standard_folder(path) && !path_standard_folder(parts.kept))
        path[parts.kept + 1 - path] = 'L';
    if (generated_prefix(path)) {
        buffer_append(out, path, generated_prefix(path));
    } else if (*path == '<') {
        scrub_prose(scrubber, out, path);
    } else {
        if (parts.kept > path)
            append_hidden(scrubber, out, path, (size_t)(parts.kept - path));
        buffer_append(out, parts.kept, (size_t)(parts.own - parts.kept));
        scrub_name(scrubber, out, parts.own);
    }
    free(path);
}
