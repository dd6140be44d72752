/* Reads PyTorch's tensors where they lie in memory. Going through Python could run a subclass's or
 * a mode's code, and asking for a data pointer can allocate on the GPU. The members that are read
 * have kept their order in every release, and each read is checked against what else is known. */
#pragma once

#include "recorder/holders/objects.h"

/* An "impl" is a c10::TensorImpl. Many have no Python object. */
const void *tensor_impl(const void *tensor);
/* NULL if it has none. */
const void *impl_object(const void *impl);
const void *impl_gradient(const void *impl);
/* A torch::autograd::Node, or NULL. */
const void *impl_graph(const void *impl);
/* The node that adds to a leaf's gradient. Where nodes count their own references, the pointer
 * before it is a word shorter. It only probes, so `impl` may be one that was freed. */
const void *impl_accumulator(const void *impl, bool nodes_are_intrusive);
/* For a tensor's or a storage's object: whether native code holds what it stands for too. */
bool is_shared_with_native_code(const void *object);

/* What a tensor's object refers to. PyTorch shows the collector none of it while it is shared. */
void each_tensor_referent(const void *tensor, referent_visitor *visit, void *context);

struct device_memory {
    const void *address; /* NULL unless it is a GPU's */
    uint64_t size;
};

struct device_memory impl_memory(const void *impl);
/* Whether it has no memory of its own, on any device. */
bool impl_is_wrapper(const void *impl);
struct device_memory storage_memory(const void *storage_object);

struct tensor_extent {
    const uint64_t *sizes;
    size_t dimensions;
    uint64_t elements, dtype; /* both UNKNOWN if the tensor cannot be read */
};

struct tensor_extent impl_extent(const void *impl);

/* Whether a word that may be anything points at a C++ object whose class has this mangled name. */
bool is_native_object(const void *word, const char *class);
