#include "tools/pickle/stacks.h"

#include "base/packages.h"

enum { TEXT_LIMIT = 1024 };
#define MOST_TEXT (32 * MIB)

/* A few bytes of a pickle can pair a long stack with yet another caller. */
enum { MOST_COPIED_LINKS = 1 << 23 };

/* The tag of a frame's dict is the frame's id times two, plus IS_PYTHON, or else LEFT_OUT. */
enum { LEFT_OUT = 0, IS_PYTHON = 1 };

/* The tags of the headings that cutrace's own export puts before a caller's frames. */
enum { WAITING = 2 * MAX_DEFINITIONS, FORWARD = WAITING + 2 };

/* Frames to leave out: those that capture the stack, and those of the interpreter itself. */
static const char machinery[] =
    "torch::unwind:: torch::CapturedTraceback:: _Py Py _start __libc_start";
static const char *const native_endings[] = {".c",   ".cc", ".cpp", ".cxx", ".h",
                                             ".hpp", ".cu", ".cuh", ".S",   ".so"};

/* Copies as much of a pickle's text as fits, as a C string. */
static void copy_text(char *text, size_t capacity, const struct pickle *pickle, value_id id)
{
    struct cursor bytes = pickle_text(pickle, id);
    size_t length = min_u64(cursor_left(&bytes), capacity - 1);
    memcpy(text, bytes.at, length);
    text[length] = '\0';
}

/* A snapshot does not say which kind a frame is, and a Python script can have any name. */
static bool is_python(const char *file, uint64_t line)
{
    for (size_t i = 0; i < COUNT_OF(native_endings); i++)
        if (ends_with(file, native_endings[i]))
            return false;
    return ends_with(file, ".py") || *file == '<' || (line && *file && !strstr(file, "/c++/"));
}

static bool is_machinery(const char *file, const char *function)
{
    return starts_with_any(function, machinery) || ends_with(file, ".c") || ends_with(file, ".S") ||
           strstr(function, "::gather_with_cpp");
}

/* A trace names a C++ function without its parameters. */
static void drop_parameters(char *function)
{
    int depth = 0;
    for (char *at = function; *at; at++) {
        depth += (*at == '<') - (*at == '>');
        bool is_name = starts_with(at, "(anonymous") || starts_with(at, "()(");
        if (*at == '(' && depth <= 0 && !is_name) {
            *at = '\0';
            return;
        }
    }
}

static void define(struct stacks *stacks, struct event event, const struct buffer *payload)
{
    event.payload_size = (uint32_t)payload->count;
    stacks->sink(stacks->context, &event, payload->count ? payload->items : (const uint8_t *)"");
}

/* NULL for an empty one. */
struct frame_texts {
    const char *file, *function, *qualified, *operators;
};

/* Returns 0 if there is no room for another. */
static uint32_t frame_id(struct stacks *stacks, struct frame_texts names, uint64_t position,
                         uint8_t flags)
{
    const char *texts[] = {names.file, names.function, names.qualified, names.operators};
    uint64_t hash = hash_step(position, flags);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        hash = hash_text(hash, texts[i] = texts[i] ? texts[i] : "");
    uint32_t id = (uint32_t)hash_get(&stacks->frame_ids, hash);
    if (id)
        return id;
    if (stacks->frame_count + 1 == MAX_DEFINITIONS || stacks->text_bytes > MOST_TEXT) {
        stacks->is_full = true;
        return 0;
    }
    id = ++stacks->frame_count;
    hash_put(&stacks->frame_ids, hash, id);
    AUTO_FREE struct buffer payload = {0};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO_FREE char *printable = printable_copy(texts[i]);
        buffer_text(&payload, printable);
    }
    stacks->text_bytes += payload.count;
    define(stacks,
           (struct event){.kind = EVENT_FRAME, .flags = flags, .address = id, .size = position},
           &payload);
    return id;
}

static uint32_t read_frame(struct stacks *stacks, value_id dict)
{
    const struct pickle *pickle = stacks->pickle;
    if (pickle_field(pickle, dict, "cutrace_waiting"))
        return WAITING;
    if (pickle_field(pickle, dict, "cutrace_forward"))
        return FORWARD;
    if (pickle_field(pickle, dict, "cutrace_fact")) /* a shape or the like, for PyTorch's viewer */
        return LEFT_OUT;
    char file[TEXT_LIMIT], function[TEXT_LIMIT];
    uint64_t address = pickle_field_number(pickle, dict, "cutrace_address", UNKNOWN);
    const char *file_key = address == UNKNOWN ? "filename" : "cutrace_binary";
    copy_text(file, sizeof file, pickle, pickle_field(pickle, dict, file_key));
    copy_text(function, sizeof function, pickle, pickle_field(pickle, dict, "name"));
    uint64_t line = pickle_field_number(pickle, dict, "line", 0);
    if (address != UNKNOWN)
        return frame_id(stacks, (struct frame_texts){.file = file, function}, address, 0) * 2;
    path_use_slashes(file);
    if (is_python(file, line)) {
        char qualified[TEXT_LIMIT], operators[TEXT_LIMIT];
        copy_text(operators, sizeof operators, pickle,
                  pickle_field(pickle, dict, "cutrace_operators"));
        copy_text(qualified, sizeof qualified, pickle,
                  pickle_field(pickle, dict, "cutrace_qualified"));
        uint8_t flags = FLAG_PYTHON | (pickle_field(pickle, dict, "cutrace_own") ? FLAG_OWN : 0);
        return frame_id(stacks, (struct frame_texts){file, function, qualified, operators}, line,
                        flags) *
                   2 +
               IS_PYTHON;
    }
    if (is_machinery(file, function))
        return LEFT_OUT;
    drop_parameters(function);
    /* A native frame's file is its binary, which a snapshot does not name. */
    return frame_id(stacks, (struct frame_texts){.function = function}, 0, 0) * 2;
}

/* Set in each tag that this file writes, to tell it from those that the parser of entries
 * writes. */
enum { TAGGED = 1 << 27 };

/* What `read` gives for a value, which its tag remembers; 0 for a value of another type. */
static uint32_t read_once(struct stacks *stacks, value_id id, enum value_type type,
                          uint32_t (*read)(struct stacks *, value_id))
{
    struct value *value = &stacks->pickle->values.items[id];
    if (value->type != type)
        return 0;
    if (!value->tag)
        value->tag = TAGGED | read(stacks, id);
    return value->tag & TAGGED ? value->tag & ~TAGGED : 0;
}

struct links {
    uint32_t native[MAX_STACK_FRAMES], python[MAX_STACK_FRAMES];
    size_t native_count, python_count;
    bool is_truncated;
};

/* A trace keeps the two kinds apart, and merges them where the interpreter's evaluator stands
 * among the native frames. So each run of Python frames leaves one there. */
static void separate_frames(struct stacks *stacks, value_id list, size_t i, size_t end,
                            struct links *links)
{
    bool in_python = false, has_native = false;
    for (; i < end && links->native_count + links->python_count + 2 <= MAX_STACK_FRAMES; i++) {
        uint32_t tag =
            read_once(stacks, pickle_item(stacks->pickle, list, i), VALUE_DICT, read_frame);
        if (tag / 2 == 0 || tag >= WAITING)
            continue;
        if (tag & IS_PYTHON) {
            if (!in_python)
                links->native[links->native_count++] = 0;
            links->python[links->python_count++] = tag - IS_PYTHON;
        } else {
            if (in_python)
                links->python[links->python_count - 1] |= 1;
            links->native[links->native_count++] = tag;
            has_native = true;
        }
        in_python = tag & IS_PYTHON;
    }
    links->is_truncated = i < end;
    links->native_count = has_native ? links->native_count : 0;
}

/* A native link of 0 stands for the evaluator. */
static uint32_t stack_id(struct stacks *stacks, const struct links *links, uint32_t caller,
                         unsigned flags)
{
    flags |= links->is_truncated ? STACK_TRUNCATED : 0;
    uint64_t hash = hash_bytes(links->native, links->native_count * sizeof *links->native,
                               hash_step(caller, flags));
    hash = hash_bytes(links->python, links->python_count * sizeof *links->python, hash);
    uint32_t id = (uint32_t)hash_get(&stacks->stack_ids, hash);
    if (id || !(links->native_count + links->python_count || flags & STACK_BACKWARD))
        return id ? id : caller;
    stacks->is_full |= stacks->stack_count + 1 == MAX_DEFINITIONS;
    if (stacks->is_full)
        return 0;
    id = ++stacks->stack_count;
    hash_put(&stacks->stack_ids, hash, id);
    AUTO_FREE struct buffer payload = {0};
    for (size_t i = 0; i < links->native_count; i++)
        buffer_varint(&payload, links->native[i]
                                    ? links->native[i]
                                    : 2 * frame_id(stacks,
                                                   (struct frame_texts){.file = "python",
                                                                        "_PyEval_EvalFrameDefault"},
                                                   0, 0));
    for (size_t i = 0; i < links->python_count; i++)
        buffer_varint(&payload, links->python[i]);
    struct event event = {.kind = EVENT_STACK, .address = id, .size = flags, .caller = caller};
    event.native_count = links->native_count;
    define(stacks, event, &payload);
    return id;
}

static uint32_t read_thread(struct stacks *stacks, value_id list, size_t first, size_t end,
                            uint32_t caller, unsigned flags)
{
    struct links links;
    links.native_count = links.python_count = 0;
    separate_frames(stacks, list, first, end, &links);
    return stack_id(stacks, &links, caller, caller ? flags : 0);
}

static uint32_t read_stack(struct stacks *stacks, value_id list)
{
    size_t count = pickle_length(stacks->pickle, list);
    for (size_t own = 0; own < min_u64(count, 2 * MAX_STACK_FRAMES); own++) {
        uint32_t tag =
            read_once(stacks, pickle_item(stacks->pickle, list, own), VALUE_DICT, read_frame);
        if (tag >= WAITING)
            return read_thread(
                stacks, list, 0, own, read_thread(stacks, list, own + 1, count, 0, 0),
                tag == WAITING ? STACK_AWAITED : STACK_BACKWARD | STACK_FORWARD_CALLER);
    }
    return read_thread(stacks, list, 0, count, 0, 0);
}

/* One item of traceback.format_stack(): '  File "net.py", line 3, in forward', then the source. */
static uint32_t parse_frame(struct stacks *stacks, value_id printed)
{
    static const char before_file[] = "  File \"", before_line[] = "\", line ",
                      before_name[] = ", in ";
    char text[2 * TEXT_LIMIT];
    copy_text(text, sizeof text, stacks->pickle, printed);
    text[strcspn(text, "\n")] = '\0';
    char *file = text + strlen(before_file), *rest;
    char *file_end = starts_with(text, before_file) ? strstr(file, before_line) : NULL;
    if (!file_end)
        return 0;
    uint64_t line = strtoull(file_end + strlen(before_line), &rest, 10);
    if (!starts_with(rest, before_name))
        return 0;
    *file_end = '\0';
    path_use_slashes(file);
    return frame_id(stacks, (struct frame_texts){.file = file, rest + strlen(before_name)},
                    min_u64(line, INT32_MAX), FLAG_PYTHON);
}

/* Under anomaly detection, an autograd node keeps the stack that made it, outermost first. */
static uint32_t read_forward_stack(struct stacks *stacks, value_id list)
{
    struct links links;
    links.native_count = links.python_count = 0;
    size_t left = pickle_length(stacks->pickle, list);
    for (; left && links.python_count < MAX_STACK_FRAMES; left--) {
        value_id item = pickle_item(stacks->pickle, list, left - 1);
        uint32_t frame = read_once(stacks, item, VALUE_TEXT, parse_frame);
        if (frame)
            links.python[links.python_count++] = 2 * frame;
    }
    links.is_truncated = left;
    return stack_id(stacks, &links, 0, 0);
}

uint32_t stacks_identify(struct stacks *stacks, value_id dict)
{
    value_id frames = pickle_field(stacks->pickle, dict, "frames");
    value_id forward_frames = pickle_field(stacks->pickle, dict, "forward_frames");
    uint32_t own = read_once(stacks, frames, VALUE_LIST, read_stack);
    uint32_t forward = read_once(stacks, forward_frames, VALUE_LIST, read_forward_stack);
    return forward ? stacks_with_caller(stacks, own, forward, STACK_BACKWARD | STACK_FORWARD_CALLER)
                   : own;
}

/* Leaves out the first `skipped` frames. Past the limit it gives `otherwise`. */
static uint32_t copy_stack(struct stacks *stacks, uint32_t id, size_t skipped, uint32_t caller,
                           unsigned flags, uint32_t otherwise)
{
    uint64_t key = hash_step(hash_step(hash_step(1, id), caller), skipped << 8 | flags);
    uint32_t copy = (uint32_t)hash_get(&stacks->stack_ids, key);
    if (copy)
        return copy;
    const struct stack *stack = catalog_stack(stacks->catalog, id);
    struct links links;
    links.native_count = links.python_count = 0;
    links.is_truncated = stack && stack->flags & STACK_TRUNCATED;
    stacks->copied_links += stack ? stack->count : 0;
    stacks->is_full |= stacks->copied_links > MOST_COPIED_LINKS;
    if (stacks->is_full)
        return otherwise;
    for (size_t i = skipped; stack && i < stack->count; i++) {
        if (i < stack->native_count)
            links.native[links.native_count++] = stack->links[i];
        else
            links.python[links.python_count++] = stack->links[i];
    }
    if ((copy = stack_id(stacks, &links, caller, flags)))
        hash_put(&stacks->stack_ids, key, copy);
    return copy ? copy : otherwise;
}

uint32_t stacks_with_caller(struct stacks *stacks, uint32_t id, uint32_t caller, unsigned flags)
{
    return copy_stack(stacks, id, 0, caller, flags, id);
}

uint32_t stacks_python_caller(struct stacks *stacks, uint32_t id)
{
    return copy_stack(stacks, id, catalog_stack(stacks->catalog, id)->native_count + 1u, 0, 0, 0);
}

void stacks_free(struct stacks *stacks)
{
    hash_clear(&stacks->frame_ids);
    hash_clear(&stacks->stack_ids);
}
