/* Error codes as text. */
#include "../errors.h"

CUresult cuGetErrorName(CUresult error, const char **name)
{
    const struct error_text *found = find_error_text(error);
    *name = found ? found->driver_name : NULL;
    return found ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    const struct error_text *found = find_error_text(error);
    *text = found ? found->meaning : NULL;
    return found ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
