/* cuDNN's older interface, through which PyTorch 1.x chooses a convolution's algorithm. */
#include <stdlib.h>

#include "cudnn.h"

struct tensor {
    int64_t elements;
};

struct performance {
    int algorithm, status;
    float milliseconds;
    size_t workspace_bytes;
    int determinism, math_type, reserved[3];
};

int cudnnCreateTensorDescriptor(struct tensor **tensor)
{
    *tensor = calloc(1, sizeof **tensor);
    return *tensor ? CUDNN_SUCCESS : CUDNN_ALLOCATION_FAILED;
}

int cudnnDestroyTensorDescriptor(struct tensor *tensor)
{
    free(tensor);
    return CUDNN_SUCCESS;
}

int cudnnSetTensorNdDescriptor(struct tensor *tensor, int type, int rank, const int *dimensions)
{
    (void)type;
    tensor->elements = 1;
    for (int i = 0; i < rank; i++)
        tensor->elements *= dimensions[i];
    return CUDNN_SUCCESS;
}

static int offer(const struct tensor *input, const struct tensor *output, int room, int *count,
                 struct performance *results)
{
    int64_t elements = input->elements > output->elements ? input->elements : output->elements;
    *count = room < ENGINE_COUNT ? room : ENGINE_COUNT;
    for (int i = 0; i < *count; i++)
        results[i] = (struct performance){
            .algorithm = i, .workspace_bytes = workspace_bytes(i, elements), .determinism = 1};
    return CUDNN_SUCCESS;
}

int cudnnGetConvolutionForwardAlgorithm_v7(void *handle, const struct tensor *input, void *filter,
                                           void *convolution, const struct tensor *output, int room,
                                           int *count, struct performance *results)
{
    (void)handle, (void)filter, (void)convolution;
    return offer(input, output, room, count, results);
}

int cudnnGetConvolutionBackwardDataAlgorithm_v7(void *handle, void *filter,
                                                const struct tensor *output, void *convolution,
                                                const struct tensor *input, int room, int *count,
                                                struct performance *results)
{
    (void)handle, (void)filter, (void)convolution;
    return offer(input, output, room, count, results);
}

int cudnnGetConvolutionBackwardFilterAlgorithm_v7(void *handle, const struct tensor *input,
                                                  const struct tensor *output, void *convolution,
                                                  void *filter, int room, int *count,
                                                  struct performance *results)
{
    (void)handle, (void)filter, (void)convolution;
    return offer(input, output, room, count, results);
}
