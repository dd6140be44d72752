/* A profiler's wrapper around the destructor of Python's code type. */

static void (*inner_destructor)(void *);

static void destroy(void *code)
{
    inner_destructor(code);
}

void *wrap_destructor(void (*inner)(void *))
{
    inner_destructor = inner;
    return destroy;
}
