#include "capture/python.h"

#include "base/hash.h"
#include "capture/loader.h"
#include "capture/python_layout.h"

#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Offsets and values that every supported version shares. */
enum {
    OBJECT_TYPE = 8,
    OBJECT_LENGTH = 16,
    BYTES_DATA = 32,
    STRING_STATE = 32,
    THREAD_INTERPRETER = 16,
    OWNED_BY_GENERATOR = 1,
    OWNED_BY_NATIVE_CALLER = 3,
    TEXT_LIMIT = 1024,
};

struct interpreter {
    struct python_layout layout;
    const void *(*thread_state)(void);
    int (*is_finalizing)(void);
    const void *code_type;
};

static struct interpreter *_Atomic interpreter;

#define FIELD(type, object, offset) (*(type const *)((const char *)(object) + (offset)))

static bool is_free_threaded(void)
{
    /* From 3.13 _PyRuntime starts with a cookie, the version and this flag. */
    const char *runtime = loader_symbol(RTLD_DEFAULT, "_PyRuntime");
    return runtime && memcmp(runtime, "xdebugpy", 8) == 0 && FIELD(uint64_t, runtime, 16);
}

static enum python_support adopt(const struct python_layout *layout)
{
    struct interpreter *found = layout && !is_free_threaded() ? malloc(sizeof *found) : NULL;
    if (!found)
        return PYTHON_UNSUPPORTED;
    *found = (struct interpreter){
        *layout,
        loader_symbol(RTLD_DEFAULT, "PyGILState_GetThisThreadState"),
        loader_symbol(RTLD_DEFAULT, layout->minor >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing"),
        loader_symbol(RTLD_DEFAULT, "PyCode_Type"),
    };
    struct interpreter *none = NULL;
    if (!found->thread_state || !found->is_finalizing || !found->code_type ||
        !atomic_compare_exchange_strong(&interpreter, &none, found))
        free(found);
    return interpreter ? PYTHON_READY : PYTHON_UNSUPPORTED;
}

enum python_support python_find(char *version, size_t capacity)
{
    const char *(*get_version)(void) = loader_symbol(RTLD_DEFAULT, "Py_GetVersion");
    enum python_support support = PYTHON_ABSENT;
    if (get_version) {
        const char *text = get_version();
        snprintf(version, capacity, "%.*s", (int)strcspn(text, " "), text);
        support = adopt(starts_with(text, "3.") ? python_layout_for(atoi(text + 2)) : NULL);
    }
    dlerror();
    return support;
}

static const void *own_thread_state(const struct interpreter *python)
{
    /* Finalization frees the states of all threads but the one that runs it. */
    if (!python || (python->is_finalizing() && syscall(SYS_gettid) != getpid()))
        return NULL;
    return python->thread_state();
}

struct characters {
    const uint8_t *data;
    size_t count, width;
};

static struct characters characters_of(const struct python_layout *layout, const void *string)
{
    enum { COMPACT = 1 << 5, ASCII = 1 << 6 };
    uint8_t state = FIELD(uint8_t, string, STRING_STATE);
    if (!(state & COMPACT)) /* a subclass of str */
        return (struct characters){(const uint8_t *)"?", 1, 1};
    return (struct characters){(const uint8_t *)string +
                                   (state & ASCII ? layout->ascii_data : layout->wide_data),
                               FIELD(size_t, string, OBJECT_LENGTH), state >> 2 & 7};
}

static struct cursor line_table_of(const struct python_layout *layout, const void *code)
{
    const char *table = FIELD(char *, code, layout->line_table);
    return cursor_over(table + BYTES_DATA, FIELD(size_t, table, OBJECT_LENGTH));
}

/* A freed code object's address is soon reused, so the address alone identifies nothing. */
static uint64_t hash_code_content(const struct python_layout *layout, const void *code)
{
    struct characters file = characters_of(layout, FIELD(void *, code, layout->file));
    struct characters name = characters_of(layout, FIELD(void *, code, layout->name));
    struct cursor table = line_table_of(layout, code);
    uint64_t hash = hash_step(FIELD(uint32_t, code, layout->first_line),
                              hash_bytes(file.data, file.count * file.width, 0));
    hash = hash_step(hash, hash_bytes(name.data, name.count * name.width, 0));
    return hash_step(hash, hash_bytes(table.at, cursor_left(&table), 0));
}

static int64_t instruction_offset(const struct python_layout *layout, const void *frame,
                                  const void *code)
{
    if (layout->instruction_bytes)
        return (int64_t)FIELD(int32_t, frame, layout->instruction) * layout->instruction_bytes;
    return (int64_t)(FIELD(uintptr_t, frame, layout->instruction) - (uintptr_t)code) -
           layout->bytecode;
}

/* Tracebacks leave out frames that are still being set up, and the interpreter's trampolines. */
static bool has_started(const struct python_layout *layout, const void *code, int64_t offset,
                        int owner)
{
    return layout->first_traceable == ABSENT || owner == OWNED_BY_GENERATOR ||
           offset >= 2 * (int64_t)FIELD(int32_t, code, layout->first_traceable);
}

uint64_t python_walk(struct python_stack *stack)
{
    const struct interpreter *python = interpreter;
    const void *thread = own_thread_state(python);
    stack->count = 0;
    stack->truncated = false;
    if (!thread)
        return 0;
    const struct python_layout layout = python->layout;
    const void *frame = FIELD(void *, thread, layout.top_frame);
    if (frame && layout.cframe_frame != ABSENT)
        frame = FIELD(void *, frame, layout.cframe_frame);

    uint64_t hash = 0;
    size_t count = 0;
    for (; frame && count < PYTHON_FRAMES; frame = FIELD(void *, frame, layout.back)) {
        int owner = layout.owner == ABSENT ? 0 : FIELD(uint8_t, frame, layout.owner);
        if (owner >= OWNED_BY_NATIVE_CALLER) {
            if (count)
                stack->frames[count - 1].entry = true;
            hash++;
            continue;
        }
        const void *code = FIELD(void *, frame, layout.code);
        if (!code || FIELD(void *, code, OBJECT_TYPE) != python->code_type)
            break;
        int64_t offset = instruction_offset(&layout, frame, code);
        if (!has_started(&layout, code, offset, owner))
            continue;
        bool entry = layout.is_entry != ABSENT ? FIELD(bool, frame, layout.is_entry)
                                               : layout.owner == ABSENT;
        stack->frames[count++] = (struct python_frame){code, (uint32_t)offset, entry};
        uint64_t version =
            layout.code_version == ABSENT ? 0 : FIELD(uint32_t, code, layout.code_version);
        hash = hash_step(hash, version ? (uintptr_t)code : hash_code_content(&layout, code));
        hash = hash_step(hash, version << 32 | ((uint32_t)offset ^ entry));
    }
    stack->count = count;
    stack->truncated = count == PYTHON_FRAMES && frame;
    return hash;
}

static size_t encode_utf8(uint8_t *out, uint32_t code)
{
    /* Python keeps a file name's undecodable bytes as these surrogates. */
    if (code < 0x80 || (code >= 0xdc80 && code <= 0xdcff)) {
        *out = (uint8_t)code;
        return 1;
    }
    size_t length = code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i; i--, code >>= 6)
        out[i] = 0x80 | (code & 0x3f);
    out[0] = (uint8_t)(0xff00 >> length | code);
    return length;
}

/* PyUnicode_AsUTF8 may allocate, which needs the GIL. */
static void append_string(struct buffer *out, const struct python_layout *layout,
                          const void *string)
{
    struct characters text = characters_of(layout, string);
    uint8_t utf8[TEXT_LIMIT + 4];
    size_t size = 0;
    for (size_t i = 0; i < text.count && size < TEXT_LIMIT; i++) {
        uint32_t code = 0;
        memcpy(&code, text.data + i * text.width, min_u64(text.width, sizeof code));
        size += encode_utf8(utf8 + size, code);
    }
    buffer_varint(out, size);
    buffer_append(out, utf8, size);
}

uint32_t python_describe(const struct python_frame *frame, struct buffer *out)
{
    const struct python_layout *layout = &interpreter->layout;
    append_string(out, layout, FIELD(void *, frame->code, layout->file));
    append_string(out, layout, FIELD(void *, frame->code, layout->name));
    if (layout->qualified_name == ABSENT)
        buffer_text(out, "");
    else
        append_string(out, layout, FIELD(void *, frame->code, layout->qualified_name));
    int32_t first_line = FIELD(int32_t, frame->code, layout->first_line);
    if ((int32_t)frame->offset < 0)
        return (uint32_t)first_line;
    return layout->line(line_table_of(layout, frame->code), first_line, frame->offset);
}

bool python_is_collecting(void)
{
    const struct interpreter *python = interpreter;
    const void *thread = own_thread_state(python);
    return thread && FIELD(int32_t, FIELD(void *, thread, THREAD_INTERPRETER),
                           python->layout.collecting) == 1;
}
