/* The recorder's Python reader alone, for an interpreter to load with ctypes. */
#include "recorder/python/objects.h"
#include "recorder/python/stack.h"

#define EXPORTED __attribute__((visibility("default")))

_Noreturn void memory_exhausted(void)
{
    abort();
}

EXPORTED bool reader_start(void)
{
    char version[32];
    return python_find(version, sizeof version) == PYTHON_READY;
}

EXPORTED bool reader_is_collecting(void)
{
    return python_is_collecting();
}

EXPORTED uint32_t reader_line(const void *code, int32_t offset)
{
    struct buffer names = {0};
    uint32_t line = python_describe(&(struct python_frame){.code = code, .offset = offset}, &names);
    vec_free(&names);
    return line;
}

EXPORTED const void *reader_attribute(const void *object, const char *name)
{
    python_forget_objects();
    return python_attribute(object, name);
}

EXPORTED const void *reader_item(const void *sequence, int index)
{
    python_forget_objects();
    return python_item(sequence, (size_t)index);
}

EXPORTED uint32_t reader_integer(const void *object)
{
    python_forget_objects();
    return python_small_integer(object);
}

EXPORTED bool reader_text_is(const void *string, int limit, const char *expected)
{
    python_forget_objects();
    AUTO_FREE char *text = python_read_text(string, (size_t)limit);
    return text && strcmp(text, expected) == 0;
}

/* Reads the caller's stack `count` times, in both ways. */
EXPORTED void reader_walk(uint64_t count)
{
    struct python_stack stack;
    for (uint64_t i = 0; i < count; i++) {
        python_walk(&stack);
        python_fingerprint(&stack);
    }
}
