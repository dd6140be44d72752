#include "core/stacks/naming.h"

#include "base/hash.h"
#include "base/packages.h"

#include <stdio.h>

#define OPERATORS "at::_ops::"
#define IDENTIFIER "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* Functions that only pass a call on, and so name nothing. */
#define WRAPPERS                                                                                 \
    "_wrapped_call_impl _call_impl __call__ decorate_context decorate_autocast wrapper wrapped " \
    "inner _fn fn new_func _use_grad"

/* Cuts at a character's start, so that the text stays valid UTF-8. */
static void set_part(char part[NAME_PART], const char *text, size_t length)
{
    if (length >= NAME_PART)
        for (length = NAME_PART - 1; length && (text[length] & 0xc0) == 0x80;)
            length--;
    memcpy(part, text, length);
    part[length] = '\0';
}

static bool is_wrapper(const struct frame *frame)
{
    return is_among(frame->function, WRAPPERS) || path_is_under(frame->file, "torch/_dynamo/");
}

/* What lies between torch.compile and the operators that it runs. */
static bool runs_graph(const struct frame *frame)
{
    return path_is_under(frame->file, "torch/_functorch/") ||
           path_is_under(frame->file, "torch/_inductor/");
}

/* What lies between a line that waits for a worker and the worker's task. */
static bool runs_threads(const struct frame *frame)
{
    return frame->python && path_is_standard(frame->file) &&
           (ends_with(frame->file, "/threading.py") || strstr(frame->file, "/concurrent/futures/"));
}

/* A method goes by its class, and a function by its module. */
static void name_call(char call[NAME_PART], const struct frame *frame)
{
    AUTO_FREE struct buffer text = {0};
    if (!frame->python) {
        buffer_printf(&text, "%s", frame->function);
    } else if (strchr(frame->qualified, '.') && !strstr(frame->qualified, "<locals>")) {
        buffer_printf(&text, "%s", frame->qualified);
    } else {
        const char *file = frame_short_file(frame);
        size_t suffix = ends_with(file, "/__init__.py") ? 12 : ends_with(file, ".py") ? 3 : 0;
        buffer_printf(&text, "%.*s.%s", (int)(strlen(file) - suffix), file, frame->function);
        vec_each (character, &text)
            *character = *character == '/' ? '.' : *character;
    }
    set_part(call, buffer_string(&text), text.count);
}

static void find_call(struct site_name *name, const frame_list *frames, size_t line)
{
    const struct frame *call = NULL;
    for (size_t i = line; i-- > 0;) {
        const struct frame *frame = frames->items[i];
        if (name->is_compiled && runs_graph(frame))
            break;
        if (frame->python != name->line->python || frame_is_cuda(frame) || runs_threads(frame))
            continue;
        if (!call || !is_wrapper(frame))
            call = frame;
        if (!is_wrapper(frame))
            break;
    }
    if (call && !(name->is_compiled && is_wrapper(call)))
        name_call(name->call, call);
}

static bool is_operator(const char *function)
{
    return starts_with(function, OPERATORS) && ends_with(function, "::call");
}

static void name_operator(struct site_name *name, const char *function)
{
    const char *operation = function + strlen(OPERATORS);
    size_t length = operator_name_length(operation, strspn(operation, IDENTIFIER));
    snprintf(name->operation, NAME_PART, "aten::%.*s", (int)length, operation);
}

static void match_node(struct site_name *name, const char *function)
{
    static const char prefix[] = "torch::autograd::";
    if (!starts_with(function, prefix) || !ends_with(function, "::apply"))
        return;
    const char *node = function + sizeof prefix - 1;
    node += starts_with(node, "generated::") ? strlen("generated::") : 0;
    set_part(name->node, node, strlen(node) - strlen("::apply"));
}

/* Every autograd.Function is a PyNode, so it goes by the Python method that the node called. */
static void name_python_node(struct site_name *name, const frame_list *frames, size_t node)
{
    for (size_t i = node; i-- > 0;) {
        const struct frame *frame = frames->items[i];
        if (frame->python && !is_wrapper(frame) &&
            !path_is_under(frame->file, "torch/autograd/function.py")) {
            if (frame->traits & TRAIT_COMPILED) /* as PyTorch names it */
                snprintf(name->node, NAME_PART, "CompiledFunctionBackward");
            else
                name_call(name->node, frame);
            return;
        }
    }
}

static void match_library(struct site_name *name, const frame_list *frames)
{
    size_t at = 0;
    while (at < frames->count && frame_is_cuda(frames->items[at]))
        at++;
    const struct frame *frame = at < frames->count ? frames->items[at] : NULL;
    const char *binary = frame ? path_leaf(frame->file) : "";
    bool is_torch = starts_with_any(binary, "libc10 libtorch");
    if (frame && !frame->python && frame != name->line && !is_torch)
        set_part(name->library, binary, strlen(binary));
}

static bool is_allocator(const struct frame *frame)
{
    return starts_with_any(frame->function, "c10:: at::detail::empty_") ||
           starts_with(path_leaf(frame->file), "libc10");
}

/* With nothing but libraries on the stack, the innermost frame stands for the site. Every tensor
 * has the same one, the allocator's, so a tensor goes by what called PyTorch's operator. Returns
 * the count of frames if there is none. */
static size_t find_native_line(const frame_list *frames, bool in_backward)
{
    size_t line = 0;
    while (line < frames->count && frame_is_cuda(frames->items[line]))
        line++;
    if (line == frames->count || !is_allocator(frames->items[line]))
        return 0;
    if (in_backward)
        return frames->count; /* autograd did, and the node says more */
    for (size_t i = line; i < frames->count; i++)
        if (is_operator(frames->items[i]->function) ||
            (i == line && is_allocator(frames->items[i])))
            line = i + 1;
    return line;
}

/* A comprehension or a lambda has a frame of its own, on the line of the function that runs it. */
static const struct frame *outermost_on_line(const frame_list *frames, size_t at)
{
    const struct frame *line = frames->items[at];
    while (line->position && ++at < frames->count) {
        const struct frame *frame = frames->items[at];
        if (frame->python && frame->position == line->position && !strcmp(frame->file, line->file))
            line = frame;
    }
    return line;
}

struct site_name name_site(const struct catalog *catalog, uint32_t stack)
{
    struct site_name name = {0};
    AUTO_FREE frame_list frames = {0};
    struct stack_parts parts = frames_merge(&frames, catalog, stack);
    const struct stack *own = catalog_stack(catalog, stack);
    bool in_backward = parts.backward < frames.count || (own && own->flags & STACK_BACKWARD);
    size_t line = 0;
    bool under_python = false;
    const char *outermost_operator = NULL;
    for (size_t i = 0; i < frames.count; i++) {
        const struct frame *frame = frames.items[i];
        if (!name.line || frame->origin > name.line->origin) {
            name.line = frame;
            line = i;
        }
        under_python |= frame->python;
        if (!under_python && !*name.node && is_operator(frame->function))
            outermost_operator = frame->function;
        if (!*name.node)
            match_node(&name, frame->function);
        if (strcmp(name.node, "PyNode") == 0 && ends_with(frame->function, "PyNode::apply"))
            name_python_node(&name, &frames, i);
    }
    if (name.line && name.line->origin == ORIGIN_NATIVE_LIBRARY) {
        line = find_native_line(&frames, in_backward);
        name.line = line < frames.count ? frames.items[line] : NULL;
    }
    if (name.line && name.line->python && name.line->origin != ORIGIN_ANONYMOUS)
        name.line = outermost_on_line(&frames, line);
    for (size_t i = 0; i < line && !*name.node; i++)
        name.is_compiled |= frames.items[i]->traits & TRAIT_COMPILED;
    if (outermost_operator)
        name_operator(&name, outermost_operator);
    /* What a forward line calls is not what allocates in backward. */
    if (name.line && !*name.node && line < parts.forward &&
        name.line->origin != ORIGIN_NATIVE_LIBRARY)
        find_call(&name, &frames, line);
    bool is_callee = line < parts.backward && parts.backward < frames.count;
    if (in_backward && !*name.node && (is_callee || !*name.call))
        set_part(name.node, "backward", strlen("backward"));
    match_library(&name, &frames);
    return name;
}

uint64_t line_key(const struct frame *frame)
{
    if (!frame)
        return hash_step(0, 0);
    struct source_line source = frame_source(frame);
    if (source.file)
        return hash_step(hash_text(2, source.file), source.line);
    /* A native frame may get its name only later. */
    return hash_step(hash_text(hash_text(1, frame->file), frame->python ? frame->function : ""),
                     frame->position);
}

static void text_place(struct text *out, const char *file, uint64_t line)
{
    text_styled(out, STYLE_PLACE, "%s:%" PRIu64, file, line);
}

void text_line(struct text *out, const struct frame *frame)
{
    struct source_line source = frame_source(frame);
    const char *function = source.inlined ? source.inlined : frame->function;
    if (source.file) {
        text_place(out, path_leaf(source.file), source.line);
        text_add(out, "%s%s", *function ? " " : "", function);
    } else {
        text_frame(out, frame);
    }
}

void text_frame(struct text *out, const struct frame *frame)
{
    const char *file = frame_short_file(frame);
    struct source_line source = frame_source(frame);
    if (source.file) {
        text_place(out, path_leaf(source.file), source.line);
        text_add(out, " ");
    }
    if (source.inlined)
        text_add(out, "%s, inlined in ", source.inlined);
    if (frame->python && frame->position) {
        text_place(out, file, frame->position);
        text_add(out, " %s", frame->function);
    } else if (frame->python) {
        text_add(out, "%s %s", file, frame->function);
    } else if (*frame->function && !*file && !frame->position) {
        text_add(out, "%s", frame->function);
    } else if (*frame->function) {
        text_add(out, "%s (%s+0x%" PRIx64 ")", frame->function, file, frame->position);
    } else {
        text_add(out, "%s+0x%" PRIx64, file, frame->position);
    }
}

void text_site_detail(struct text *out, const struct site_name *name)
{
    const char *function = strrchr(name->call, '.');
    bool repeats = function && *name->operation &&
                   strcmp(function + 1, name->operation + strlen("aten::")) == 0;
    const char *parts[] = {name->call, name->is_compiled ? "compiled code" : "", name->node,
                           repeats ? "" : name->operation, name->library};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (*parts[i]) {
            text_add(out, " ");
            text_step(out, parts[i]);
        }
    }
}

void text_name(struct text *out, const struct site_name *name)
{
    if (name->line)
        text_frame(out, name->line);
    else
        text_add(out, UNKNOWN_SITE);
    text_site_detail(out, name);
}

void text_site_name(struct text *out, const struct catalog *catalog, uint32_t stack)
{
    struct site_name name = name_site(catalog, stack);
    text_name(out, &name);
}
