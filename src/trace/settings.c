#include "trace/settings.h"

#include "base/units.h"
#include "trace/header.h"

#include <strings.h>

#define DEFAULT_SIZE (64 * MIB)

static const char *const part_names[PARTS] = {"driver", "tensor", "native",
                                              "python", "nvml",   "mmap"};

unsigned parts_off_setting(struct buffer *problem)
{
    static const char separators[] = ",; \t\r\n\"'";
    const char *text = getenv("CUTRACE_OFF");
    unsigned off = 0;
    while (text && *(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators), part = 0;
        while (part < PARTS && (strlen(part_names[part]) != length ||
                                strncasecmp(text, part_names[part], length) != 0))
            part++;
        if (part < PARTS)
            off |= 1u << part;
        else if (problem && !problem->count)
            buffer_printf(problem,
                          "CUTRACE_OFF: \"%.*s\" is none of driver, tensor, native, python, nvml "
                          "and mmap",
                          (int)length, text);
        text += length;
    }
    return off;
}

uint64_t trace_size_setting(struct buffer *problem)
{
    const char *text = getenv("CUTRACE_SIZE");
    uint64_t size;
    if (!text || !text[strspn(text, " \t\r\n")])
        return DEFAULT_SIZE;
    if (!parse_size(text, &size))
        buffer_printf(problem, "CUTRACE_SIZE: \"%s\" is not a size such as 64M or 0.5G", text);
    else if (size < TRACE_MIN_SIZE || size > TRACE_MAX_SIZE)
        buffer_printf(problem, "CUTRACE_SIZE: %s is not between 1M and 16G", SIZE(size));
    else
        return size;
    return DEFAULT_SIZE;
}

char *trace_folder_setting(const char *base)
{
    const char *text = getenv("CUTRACE_DIR"), *home = getenv("HOME");
    struct buffer folder = {0};
    if (!text || !text[strspn(text, "\r\n")])
        text = "cutrace-out";
    /* Env files and launchers' configurations pass a tilde on unexpanded. */
    if (home && starts_with(text, "~/"))
        buffer_printf(&folder, "%s%s", home, text + 1);
    else if (*text == '/' || !base)
        buffer_printf(&folder, "%s", text);
    else
        buffer_printf(&folder, "%s/%s", base, text);
    while (folder.count > 1 && strchr("/\r\n", folder.items[folder.count - 1]))
        folder.count--;
    return (char *)buffer_string(&folder);
}
