#include "core/analysis/libraries.h"

#include "base/hash.h"
#include "base/packages.h"
#include "core/pytorch/release.h"
#include "core/stacks/stack.h"

struct library {
    const char *name;
    const char *files[3]; /* packages, with a slash; or how the names of binaries begin */
    const char *function; /* how its functions begin, for where it is linked statically */
    const char *hidden, *smaller_pool;
    struct {
        const char *key, *value;
    } shown_by;
};

static const struct library libraries[] = {
    {.name = "NCCL", .files = {"libnccl"}, .function = "nccl"},
    {.name = "cuBLAS", .files = {"libcublas"}, .function = "cublas"},
    {.name = "cuDNN", .files = {"libcudnn"}, .function = "cudnn"},
    {.name = "cuFFT", .files = {"libcufft"}, .function = "cufft"},
    {.name = "cuSOLVER", .files = {"libcusolver"}, .function = "cusolver"},
    {.name = "cuSPARSE", .files = {"libcusparse"}, .function = "cusparse"},
    {.name = "PyTorch", .files = {"libc10", "libtorch", "torch/"}},
    {.name = "JAX",
     .files = {"jaxlib/", "jax_plugins/", "jax/"},
     .hidden = "JAX carves its arrays out of a pool, where they are not visible; "
               "XLA_PYTHON_CLIENT_ALLOCATOR=platform shows each one, slowly.",
     .smaller_pool = "Set XLA_PYTHON_CLIENT_PREALLOCATE=false, or JAX_PLATFORMS=cpu if JAX needs "
                     "no GPU: by default it takes 75% at its first use.",
     .shown_by = {"env:XLA_PYTHON_CLIENT_ALLOCATOR", "platform"}},
    {.name = "TensorFlow",
     .files = {"libtensorflow", "tensorflow/"},
     .hidden = "TensorFlow carves its tensors out of a pool, where they are not visible; "
               "TF_GPU_ALLOCATOR=cuda_malloc_async shows each one.",
     .smaller_pool =
         "Set TF_FORCE_GPU_ALLOW_GROWTH=true, or call tf.config.set_visible_devices([], \"GPU\") "
         "first: by default TensorFlow takes nearly all of the GPU.",
     .shown_by = {"env:TF_GPU_ALLOCATOR", "cuda_malloc"}},
    {.name = "CuPy",
     .files = {"cupy_backends/", "cupy/"},
     .hidden = "CuPy keeps freed arrays in a pool, where they look alive; "
               "cupy.cuda.set_allocator(None) turns the pool off.",
     .smaller_pool = "Call cupy.get_default_memory_pool().free_all_blocks() after using CuPy, or "
                     "set CUPY_GPU_MEMORY_LIMIT."},
    {.name = "RMM",
     .files = {"librmm", "rmm/"},
     .hidden = "If RMM runs a pool or an arena, the buffers inside are not visible; "
               "rmm.reinitialize(pool_allocator=False) shows each one.",
     .smaller_pool = "Give rmm.reinitialize() a lower initial_pool_size and a maximum_pool_size."},
    {.name = "Numba", .files = {"numba_cuda/", "numba/"}},
};

static const struct library *library_by_function(const struct frame *frame)
{
    for (const struct library *at = libraries; at < libraries + COUNT_OF(libraries); at++)
        if (at->function && !frame->python && starts_with(frame->function, at->function))
            return at;
    return NULL;
}

static bool is_from(const struct frame *frame, const char *file)
{
    return ends_with(file, "/") ? path_is_under(frame->file, file)
                                : !frame->python && starts_with(path_leaf(frame->file), file);
}

static const struct library *library_by_file(const struct frame *frame)
{
    for (const struct library *at = libraries; at < libraries + COUNT_OF(libraries); at++)
        for (size_t i = 0; i < COUNT_OF(at->files) && at->files[i]; i++)
            if (is_from(frame, at->files[i]))
                return at;
    return NULL;
}

static bool has_async_backend(const struct catalog *catalog)
{
    return strstr(release_recorded_settings(catalog), "cudaMallocAsync");
}

/* Why PyTorch's memory shows without its tensors. */
static const char *torch_hidden(const struct catalog *catalog, const struct profile *profile)
{
    if (profile->has_tensors || !is_gpu(profile->device) ||
        coverage_has(&profile->coverage, TROUBLE_TENSOR_OFF) ||
        cache_is_off(catalog_note(catalog, "env:" CACHE_OFF_VARIABLE), 0))
        return NULL;
    if (has_async_backend(catalog))
        return "With backend:cudaMallocAsync each block is a tensor, but the driver hides the "
               "pool's fragmentation; backend:native shows it.";
    return "PyTorch reported no tensors, as happens before release 1.10, with a pluggable "
           "allocator, or with its cache off. Whatever it caches counts as blocks; "
           "PYTORCH_NO_CUDA_MEMORY_CACHING=1 shows each tensor, slowly.";
}

static struct library_share share_of(const struct library *library, const struct catalog *catalog,
                                     const struct profile *profile)
{
    struct library_share share = {library->name, library->hidden, 0, library->smaller_pool, false};
    if (strcmp(library->name, "PyTorch") == 0) {
        share.hidden = torch_hidden(catalog, profile);
        share.shows_blocks = has_async_backend(catalog);
    }
    const char *setting =
        library->shown_by.key ? catalog_note(catalog, library->shown_by.key) : NULL;
    if (!is_gpu(profile->device) || (setting && strstr(setting, library->shown_by.value)))
        share.hidden = NULL;
    return share;
}

/* Code that only carries a call from Python to the driver. */
static bool is_binding(const struct frame *frame)
{
    static const char *const files[] = {"libffi", "_ctypes", "cuda/bindings/", "libpython3",
                                        "libcuda"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (is_from(frame, files[i]))
            return true;
    return false;
}

/* What a frame's file is. Paths are slow to match, and 100,000 stacks share a few frames. */
enum { BINDING = 1, NO_LIBRARY, FIRST_LIBRARY };

static uint64_t kind_of(struct hash_table *kinds, const struct frame *frame)
{
    uint64_t key = hash_step(0, (uintptr_t)frame), kind = hash_get(kinds, key);
    if (kind)
        return kind;
    const struct library *library = library_by_file(frame);
    kind = library ? FIRST_LIBRARY + (uint64_t)(library - libraries) : NO_LIBRARY;
    hash_put(kinds, key, kind = is_binding(frame) ? BINDING : kind);
    return kind;
}

/* The innermost binary decides. A library linked into a framework's shows in its functions. */
static struct library_share calling_library(const struct catalog *catalog,
                                            const struct profile *profile, const frame_list *frames,
                                            struct hash_table *kinds)
{
    size_t at = 0;
    uint64_t kind = BINDING;
    while (at < frames->count && (kind = kind_of(kinds, frames->items[at])) == BINDING)
        at++;
    if (kind == BINDING)
        return (struct library_share){0};
    const char *binary = frames->items[at]->file;
    const struct library *inner = NULL;
    if (kind == NO_LIBRARY)
        return (struct library_share){.name = *binary ? path_leaf(binary) : NULL};
    for (; !inner && at < frames->count && strcmp(frames->items[at]->file, binary) == 0; at++)
        inner = library_by_function(frames->items[at]);
    return share_of(inner ? inner : &libraries[kind - FIRST_LIBRARY], catalog, profile);
}

static int largest_first(const void *left, const void *right)
{
    const struct library_share *a = left, *b = right;
    if (a->bytes != b->bytes)
        return (a->bytes < b->bytes) - (a->bytes > b->bytes);
    return strcmp(a->name ? a->name : "", b->name ? b->name : "");
}

struct library_share library_of(const struct catalog *catalog, const struct profile *profile,
                                uint32_t stack)
{
    AUTO_FREE frame_list frames = {0};
    CLEANUP(hash_clear) struct hash_table kinds = {0};
    frames_merge(&frames, catalog, stack);
    return calling_library(catalog, profile, &frames, &kinds);
}

library_list libraries_of(const struct catalog *catalog, const struct profile *profile)
{
    library_list list = {0};
    AUTO_FREE frame_list frames = {0};
    CLEANUP(hash_clear) struct hash_table positions = {0}, kinds = {0};
    vec_each (site, driver_sites(profile)) {
        frames_merge(&frames, catalog, site->stack);
        struct library_share share = calling_library(catalog, profile, &frames, &kinds);
        uint64_t key = share.name ? hash_text(0, share.name) : 0;
        if (!hash_get(&positions, key)) {
            *vec_push(&list) = share;
            hash_put(&positions, key, list.count);
        }
        struct library_share *known = vec_reach(&list, hash_get(&positions, key) - 1);
        known->bytes = (int64_t)((uint64_t)known->bytes + (uint64_t)site->bytes);
    }
    vec_sort(&list, largest_first);
    return list;
}
