#include "trace/settings.h"

#include "base/units.h"
#include "trace/header.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_SIZE (64 * MIB)

const char *const part_names[PARTS] = {"driver", "tensor", "native", "python", "nvml", "holders"};

/* Exact names only: a prefix would sooner or later match someone's token. */
const char *const recorded_variables[] = {
    "CUBLAS_WORKSPACE_CONFIG",
    "CUDA_MODULE_LOADING",
    "CUDA_VISIBLE_DEVICES",
    "CUPY_GPU_MEMORY_LIMIT",
    "NCCL_BUFFSIZE",
    "NCCL_CUMEM_ENABLE",
    "NCCL_NVLS_ENABLE",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "PYTORCH_NO_CUDA_MEMORY_CACHING",
    "TF_FORCE_GPU_ALLOW_GROWTH",
    "TF_GPU_ALLOCATOR",
    "TORCH_NCCL_AVOID_RECORD_STREAMS",
    "XLA_PYTHON_CLIENT_ALLOCATOR",
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
    "XLA_PYTHON_CLIENT_PREALLOCATE",
    NULL,
};

static bool is_word(const char *text, size_t length, const char *word)
{
    return strlen(word) == length && strncasecmp(text, word, length) == 0;
}

unsigned parts_off_setting(struct buffer *unknown)
{
    static const char separators[] = ",; \t\r\n\"'";
    const char *text = getenv("CUTRACE_OFF");
    unsigned off = 0;
    while (text && *(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators), part = 0;
        while (part < PARTS && !is_word(text, length, part_names[part]))
            part++;
        if (part < PARTS)
            off |= 1u << part;
        else if (unknown && !unknown->count && !is_word(text, length, "none"))
            buffer_append(unknown, text, length);
        text += length;
    }
    return off;
}

uint64_t trace_size_setting(struct buffer *problem)
{
    const char *text = getenv("CUTRACE_SIZE");
    uint64_t size;
    if (!text || !text[strspn(text, " \t\r\n\"'")])
        return DEFAULT_SIZE;
    if (!parse_size(text, &size))
        buffer_printf(problem, "CUTRACE_SIZE: \"%s\" is not a size such as 64M or 0.5G", text);
    else if (size < TRACE_MIN_SIZE || size > TRACE_MAX_SIZE)
        buffer_printf(problem, "CUTRACE_SIZE: %s is not between 1M and 16G", SIZE(size));
    else
        return size;
    return DEFAULT_SIZE;
}

/* Env files and launchers' configurations pass on what a shell would not: quotes, a tilde,
 * trailing blanks, and the carriage return of a file saved on Windows. */
char *trace_folder_setting(const char *base)
{
    const char *text = getenv("CUTRACE_DIR"), *home = getenv("HOME");
    struct buffer folder = {0};
    size_t length = text ? strlen(text) : 0;
    while (length && strchr(" \t\r\n", text[length - 1]))
        length--;
    if (length >= 2 && strchr("\"'", *text) && text[length - 1] == *text) {
        text++;
        length -= 2;
    }
    if (!length) {
        text = DEFAULT_FOLDER;
        length = strlen(text);
    }
    if (home && *text == '~' && (length == 1 || text[1] == '/'))
        buffer_printf(&folder, "%s%.*s", home, (int)length - 1, text + 1);
    else if (*text == '/' || !base)
        buffer_append(&folder, text, length);
    else
        buffer_printf(&folder, "%s/%.*s", base, (int)length, text);
    while (folder.count > 1 && folder.items[folder.count - 1] == '/')
        folder.count--;
    return (char *)buffer_string(&folder);
}

char *trace_folder_of_own(const char *folder)
{
    struct stat status;
    if (stat(folder, &status) < 0 || !S_ISDIR(status.st_mode) || status.st_uid == geteuid() ||
        faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) == 0 || errno != EACCES)
        return NULL;
    return memory_printf("%s-%u", folder, geteuid());
}
