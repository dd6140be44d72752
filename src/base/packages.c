#include "base/packages.h"

#define DIGITS "0123456789"

/* Anyone may call a folder "torch" or "torch/optim", so each of these is more than that. Bundles
 * keep only the words that tools/bundle/public.c lists. */
static const struct {
    const char *above, *package;
} source_trees[] = {
    {"", "torch/nn/modules/"},
    {"", "torch/nn/parallel/"},
    {"", "torch/nn/functional.py"},
    {"", "torch/nn/parameter.py"},
    {"", "torch/optim/optimizer.py"},
    {"", "torch/optim/adagrad.py"},
    {"", "torch/optim/adam.py"},
    {"", "torch/optim/adamw.py"},
    {"", "torch/optim/lbfgs.py"},
    {"", "torch/optim/sgd.py"},
    {"", "torch/autograd/__init__.py"},
    {"", "torch/autograd/function.py"},
    {"", "torch/autograd/grad_mode.py"},
    {"", "torch/autograd/graph.py"},
    {"", "torch/distributed/_state_dict_utils.py"},
    {"", "torch/distributed/checkpoint/"},
    {"", "torch/distributed/distributed_c10d.py"},
    {"", "torch/distributed/fsdp/"},
    {"", "torch/distributed/optim/"},
    {"", "torch/distributed/pipelining/"},
    {"", "torch/utils/_contextlib.py"},
    {"", "torch/utils/checkpoint.py"},
    {"", "torch/_dynamo/"},
    {"", "torch/_functorch/"},
    {"", "torch/_inductor/"},
    {"", "torch/_ops.py"},
    {"", "torch/_tensor.py"},
    {"", "torch/serialization.py"},
    {"", "cuda/bindings/"},
    {"", "cupy_backends/"},
    {"", "jax_plugins/"},
    {"", "jaxlib/"},
    {"", "numba_cuda/"},
    {"", "deepspeed/runtime/"},
    {"", "megatron/core/"},
    {"", "vllm/model_executor/"},
    {"src/", "accelerate/utils/modeling.py"},
    {"src/", "lightning/pytorch/"},
    {"src/", "transformers/cache_utils.py"},
    {"src/", "transformers/core_model_loading.py"},
    {"src/", "transformers/generation/"},
    {"src/", "transformers/modeling_utils.py"},
    {"src/", "transformers/models/"},
    {"src/", "transformers/trainer.py"},
};

/* On Windows the library's folder is plain "Lib", so it goes by the modules that call others. */
static const char standard_modules[] =
    "asyncio/ bdb.py cProfile.py concurrent/ contextlib.py copy.py importlib/ functools.py pdb.py "
    "multiprocessing/ pickle.py runpy.py timeit.py threading.py unittest/";

static const char *next_name(const char *path)
{
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}

static bool has_drive(const char *path)
{
    return *path && path[1] == ':' && (path[2] == '/' || path[2] == '\\');
}

const char *path_in_installed(const char *path)
{
    const char *rest = NULL;
    for (const char *name = path; name; name = next_name(name))
        for (size_t i = 0; i < COUNT_OF(package_folders); i++)
            rest = starts_with(name, package_folders[i] + 1) ? next_name(name) : rest;
    const char *inside = rest ? next_name(rest) : NULL;
    bool is_egg = inside && inside - rest > 5 && starts_with(inside - 5, ".egg/");
    return is_egg ? inside : rest;
}

const char *path_in_package(const char *path)
{
    const char *installed = path_in_installed(path);
    for (const char *name = path; name && !installed; name = next_name(name)) {
        for (size_t i = 0; i < COUNT_OF(source_trees); i++) {
            size_t above = strlen(source_trees[i].above);
            if (starts_with(name, source_trees[i].above) &&
                starts_with(name + above, source_trees[i].package))
                return name + above;
        }
    }
    return installed;
}

bool path_is_under(const char *path, const char *prefix)
{
    const char *inside = path_in_package(path);
    return inside && starts_with(inside, prefix);
}

static bool is_versioned_folder(const char *slash)
{
    if (!starts_with(slash, "/lib/python3.") && !starts_with(slash, "/lib64/python3."))
        return false;
    const char *minor = strchr(slash, '.');
    return minor[strspn(minor, "." DIGITS "t")] == '/';
}

static bool is_windows_folder(const char *slash)
{
    return starts_with_any(slash, "/Lib/ /lib/") &&
           starts_with_any(slash + strlen("/Lib/"), standard_modules);
}

const char *path_standard_folder(const char *path)
{
    const char *found = NULL;
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        if (is_versioned_folder(slash) ||
            ((has_drive(path) || slash[1] == 'L') && is_windows_folder(slash)))
            found = slash;
    return found;
}

bool path_is_standard(const char *path)
{
    return !path_in_installed(path) && path_standard_folder(path);
}

/* Inductor's cache may be anywhere. Its files, Triton's kernels among them, are named by a hash. */
bool path_is_inductors(const char *path)
{
    const char *leaf = path_leaf(path);
    enum { HASH_LENGTH = 51 };
    return *leaf == 'c' && strspn(leaf + 1, "abcdefghijklmnopqrstuvwxyz234567") == HASH_LENGTH &&
           strcmp(leaf + 1 + HASH_LENGTH, ".py") == 0;
}

bool path_is_graph(const char *path)
{
    return starts_with_any(path, "<eval_with_key> fx_generated__") || path_is_inductors(path);
}

bool path_is_generated(const char *path)
{
    return starts_with(path, "<frozen ") || path_is_graph(path);
}

bool path_is_timed_cell(const char *path)
{
    return strcmp(path, "<timed exec>") == 0 || strcmp(path, "<timed eval>") == 0 ||
           strcmp(path, "<magic-timeit>") == 0;
}

bool path_is_notebook_cell(const char *path)
{
    if (starts_with(path, "<ipython-input-") ||
        starts_with(path, "/tmp/ipython-input-")) /* Colab */
        return true;
    for (const char *name = path; name; name = next_name(name)) {
        const char *pid = starts_with(name, "ipykernel_") ? name + strlen("ipykernel_") : "";
        if (strspn(pid, DIGITS) && pid[strspn(pid, DIGITS)] == '/')
            return true;
    }
    return false;
}

void path_use_slashes(char *path)
{
    bool is_relative = !strchr(path, '/') && ends_with(path, ".py");
    if (has_drive(path) || starts_with(path, "\\\\") || is_relative)
        for (char *at = path; (at = strchr(at, '\\'));)
            *at = '/';
}
