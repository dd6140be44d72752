/* Modules and libraries. No image is read: each takes CUSIM_MODULE bytes in the current context. */
#include "driver.h"

static CUresult load(const char *function, enum holding_kind kind, void **handle, bool valid)
{
    CUresult status = call_enter(function, kind == HOLDING_MODULE ? NEEDS_CONTEXT : NEEDS_INIT);
    if (status || !valid)
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    return call_leave(holding_create(kind, settings()->module_bytes, handle));
}

CUresult cuModuleLoad(CUmodule *module, const char *path)
{
    return load(__func__, HOLDING_MODULE, (void **)module, path);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    return load(__func__, HOLDING_MODULE, (void **)module, image);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, int *options,
                            void **values)
{
    return load(__func__, HOLDING_MODULE, (void **)module,
                image && (!count || (options && values)));
}

CUresult cuModuleLoadFatBinary(CUmodule *module, const void *image)
{
    return load(__func__, HOLDING_MODULE, (void **)module, image);
}

/* The last two arguments travel on the stack. Checking them catches a tracer that loses them. */
static bool are_options(unsigned count, const int *options, void *const *values)
{
    enum { MOST_OPTIONS = 64 };
    return count == 0 || (count <= MOST_OPTIONS && options && values);
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *image, int *jit_options,
                           void **jit_values, unsigned jit_count, int *options, void **values,
                           unsigned count)
{
    return load(__func__, HOLDING_LIBRARY, (void **)library,
                image && are_options(jit_count, jit_options, jit_values) &&
                    are_options(count, options, values));
}

CUresult cuLibraryLoadFromFile(CUlibrary *library, const char *path, int *jit_options,
                               void **jit_values, unsigned jit_count, int *options, void **values,
                               unsigned count)
{
    return load(__func__, HOLDING_LIBRARY, (void **)library,
                path && are_options(jit_count, jit_options, jit_values) &&
                    are_options(count, options, values));
}

CUresult cuModuleUnload(CUmodule module)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    return call_leave(status ? status : holding_destroy(HOLDING_MODULE, module));
}

CUresult cuLibraryUnload(CUlibrary library)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    return call_leave(status ? status : holding_destroy(HOLDING_LIBRARY, library));
}
