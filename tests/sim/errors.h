/* The errors that the simulated device gives: the driver's name, the runtime's, and the meaning. */
#ifndef CUSIM_ERRORS_H
#define CUSIM_ERRORS_H

#include "cuda_api.h"

struct error_text {
    int code;
    const char *driver_name, *runtime_name, *meaning;
};

#define ERROR_ROW(code, runtime_name, meaning) \
    {                                          \
        code, #code, #runtime_name, meaning    \
    }

static inline const struct error_text *find_error_text(int code)
{
    static const struct error_text errors[] = {
        ERROR_ROW(CUDA_SUCCESS, cudaSuccess, "no error"),
        ERROR_ROW(CUDA_ERROR_INVALID_VALUE, cudaErrorInvalidValue, "invalid argument"),
        ERROR_ROW(CUDA_ERROR_OUT_OF_MEMORY, cudaErrorMemoryAllocation, "out of memory"),
        ERROR_ROW(CUDA_ERROR_NOT_INITIALIZED, cudaErrorInitializationError, "not initialized"),
        ERROR_ROW(CUDA_ERROR_NO_DEVICE, cudaErrorNoDevice, "no visible device"),
        ERROR_ROW(CUDA_ERROR_INVALID_DEVICE, cudaErrorInvalidDevice, "no such device"),
        ERROR_ROW(CUDA_ERROR_INVALID_CONTEXT, cudaErrorDeviceUninitialized, "no context"),
        ERROR_ROW(CUDA_ERROR_INVALID_HANDLE, cudaErrorInvalidResourceHandle, "invalid handle"),
        ERROR_ROW(CUDA_ERROR_ILLEGAL_STATE, cudaErrorIllegalState, "not allowed in this state"),
        ERROR_ROW(CUDA_ERROR_NOT_FOUND, cudaErrorSymbolNotFound, "no such symbol"),
        ERROR_ROW(CUDA_ERROR_NOT_READY, cudaErrorNotReady, "not ready"),
        ERROR_ROW(CUDA_ERROR_CONTEXT_IS_DESTROYED, cudaErrorContextIsDestroyed,
                  "the context is gone"),
        ERROR_ROW(CUDA_ERROR_NOT_PERMITTED, cudaErrorNotPermitted, "not permitted"),
        ERROR_ROW(CUDA_ERROR_NOT_SUPPORTED, cudaErrorNotSupported, "not simulated"),
        ERROR_ROW(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, cudaErrorStreamCaptureUnsupported,
                  "not allowed during stream capture"),
        ERROR_ROW(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, cudaErrorStreamCaptureInvalidated,
                  "an earlier call spoiled the capture"),
    };
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
        if (errors[i].code == code)
            return &errors[i];
    return NULL;
}

#endif
