/* Preloaded ahead of cuDNN's stand-in: runs no plan once CUDNN_REFUSES is set. */
#include <stdlib.h>

enum { CUDNN_SUCCESS = 0, CUDNN_NOT_SUPPORTED = 3000 };

int cudnnBackendExecute(void *handle, void *plan, void *arguments)
{
    (void)handle, (void)plan, (void)arguments;
    return getenv("CUDNN_REFUSES") ? CUDNN_NOT_SUPPORTED : CUDNN_SUCCESS;
}
