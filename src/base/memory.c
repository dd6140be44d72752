#include "base/memory.h"

#include <stdio.h>

void *memory_zeroed(size_t size)
{
    void *memory = calloc(1, size ? size : 1);
    if (!memory)
        memory_exhausted();
    return memory;
}

void *memory_partly_zeroed(size_t size, size_t zeroed)
{
    void *memory = malloc(size);
    if (!memory)
        memory_exhausted();
    return memset(memory, 0, zeroed);
}

char *memory_strdup(const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(memory_zeroed(size), text, size);
}

char *memory_format(const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (length < 0)
        memory_exhausted();
    char *text = memory_zeroed((size_t)length + 1);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
}

char *memory_printf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_format(format, arguments);
    va_end(arguments);
    return text;
}

void *memory_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t count = max_u64(max_u64(wanted, 8), *capacity + *capacity / 2);
    void *grown = count <= SIZE_MAX / item_size ? realloc(items, count * item_size) : NULL;
    if (!grown)
        memory_exhausted();
    *capacity = count;
    return grown;
}
