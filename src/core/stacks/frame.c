#include "core/stacks/frame.h"

#include "base/packages.h"

static const char native_libraries[] =
    "libcuda libcublas libcudnn libcufft libcusolver libcusparse libcurand libnccl libnv libc10 "
    "libtorch libc.so libstdc++ libpthread libpython3. libffi libgomp ld-linux";

bool frame_is_cuda(const struct frame *frame)
{
    const char *name = frame->function;
    bool is_runtime_call = starts_with(name, "cuda") && name[4] >= 'A' && name[4] <= 'Z';
    bool static_runtime = starts_with(name, "__cudart") || starts_with(name, "libcudart_static") ||
                          is_runtime_call || starts_with(name, "cudart::");
    return !frame->python && (static_runtime || starts_with(path_leaf(frame->file), "libcuda"));
}

static enum origin native_origin(const struct frame *frame)
{
    if (starts_with_any(path_leaf(frame->file), native_libraries))
        return ORIGIN_NATIVE_LIBRARY;
    return frame_is_cuda(frame) || !*frame->file ? ORIGIN_NATIVE_LIBRARY : ORIGIN_NATIVE_PROGRAM;
}

/* The few lines that pip or conda writes to start a package's command. */
static bool is_console_script(const char *file)
{
    const char *leaf = path_leaf(file);
    if (ends_with(file, ".exe/__main__.py"))
        return true;
    if (leaf - file >= 9 && starts_with(leaf - 9, "/Scripts/"))
        return ends_with(leaf, "-script.py");
    return leaf - file >= 5 && starts_with(leaf - 5, "/bin/") && !strchr(leaf, '.');
}

enum origin frame_find_origin(const struct frame *frame)
{
    if (!frame->python)
        return native_origin(frame);
    const char *in_package = path_in_installed(frame->file);
    if (in_package)
        return starts_with(in_package, "torch/") ? ORIGIN_FRAMEWORK : ORIGIN_PACKAGE;
    if (path_standard_folder(frame->file) || path_is_generated(frame->file) ||
        is_console_script(frame->file))
        return ORIGIN_FRAMEWORK;
    bool is_typed = starts_with(frame->file, "<ipython") || path_is_timed_cell(frame->file);
    return *frame->file == '<' && !is_typed ? ORIGIN_ANONYMOUS : ORIGIN_USER;
}

const char *frame_short_file(const struct frame *frame)
{
    const char *in_package = frame->python ? path_in_installed(frame->file) : NULL;
    return in_package ? in_package : path_leaf(frame->file);
}

const char *frame_function(const struct frame *frame)
{
    const char *name = frame->qualified;
    for (const char *local; (local = strstr(name, "<locals>."));)
        name = local + strlen("<locals>.");
    return frame->python && *name && *frame->function != '<' ? name : frame->function;
}
