#include "core/stacks/naming.h"

#include "base/hash.h"
#include "base/packages.h"

#include <stdio.h>

#define OPERATORS "at::_ops::"

/* Cuts at a character's start, so that the text stays valid UTF-8. */
static void set_part(char part[NAME_PART], const char *text, size_t length)
{
    if (length >= NAME_PART)
        for (length = NAME_PART - 1; length && (text[length] & 0xc0) == 0x80;)
            length--;
    memcpy(part, text, length);
    part[length] = '\0';
}

/* As the name of a call, any __call__ says too little. */
static bool is_wrapper(const struct frame *frame)
{
    return frame->relevance == RELEVANCE_WRAPPER || is_wrapper_name(frame->function) ||
           strcmp(frame->function, "__call__") == 0;
}

/* What lies between torch.compile and the operators that it runs. */
static bool runs_graph(const struct frame *frame)
{
    return path_is_generated(frame->file) || path_is_under(frame->file, "torch/_functorch/") ||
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
    } else if (strchr(frame_function(frame), '.')) {
        buffer_printf(&text, "%s", frame_function(frame));
    } else {
        const char *file = frame_short_file(frame);
        size_t suffix = ends_with(file, "/__init__.py") ? 12 : ends_with(file, ".py") ? 3 : 0;
        buffer_printf(&text, "%.*s.%s", (int)(strlen(file) - suffix), file, frame->function);
        vec_each (character, &text)
            *character = *character == '/' ? '.' : *character;
    }
    set_part(call, buffer_string(&text), text.count);
}

bool is_named_by(const struct frame *frame, const char *call)
{
    char name[NAME_PART];
    name_call(name, frame);
    return strcmp(name, call) == 0;
}

/* With the eager backend, all that tells is a graph of fx's which Dynamo calls. The lines that a
 * graph was traced from lie between it and what runs it. */
static bool runs_compiled(const frame_list *frames, size_t line)
{
    bool has_graph = false;
    for (size_t i = 0; i < (has_graph ? frames->count : line); i++) {
        const struct frame *frame = frames->items[i];
        if (frame->traits & TRAIT_COMPILED ||
            (has_graph && path_is_under(frame->file, "torch/_dynamo/eval_frame.py")))
            return true;
        has_graph |= frame->python && path_is_graph(frame->file);
    }
    return false;
}

static void find_call(char name[NAME_PART], const frame_list *frames, size_t line)
{
    const struct frame *call = NULL;
    bool is_compiled = runs_compiled(frames, line);
    for (size_t i = line; i-- > 0;) {
        const struct frame *frame = frames->items[i];
        if (is_compiled && runs_graph(frame))
            break;
        if (frame->python != frames->items[line]->python || frame_is_cuda(frame) ||
            runs_threads(frame))
            continue;
        if (!call || !is_wrapper(frame))
            call = frame;
        if (!is_wrapper(frame))
            break;
    }
    if (call && call->relevance != RELEVANCE_WRAPPER && !(is_compiled && is_wrapper(call)))
        name_call(name, call);
}

static bool is_operator(const char *function)
{
    return starts_with(function, OPERATORS) && ends_with(function, "::call");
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
        if (frame->traits & TRAIT_COMPILED) {
            snprintf(name->node, NAME_PART, "CompiledFunctionBackward"); /* as PyTorch names it */
            return;
        }
        if (frame->python && !is_wrapper(frame) &&
            !path_is_under(frame->file, "torch/autograd/function.py")) {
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

bool is_same_place(const struct frame *a, const struct frame *b)
{
    return a == b || (a && b && a->position == b->position && !strcmp(a->file, b->file));
}

/* A comprehension or a lambda has a frame of its own, on the line of the function that runs it. */
static const struct frame *outermost_on_line(const frame_list *frames, size_t at)
{
    const struct frame *line = frames->items[at];
    while (line->python && line->origin != ORIGIN_ANONYMOUS && line->position &&
           ++at < frames->count)
        if (frames->items[at]->python && is_same_place(frames->items[at], line))
            line = frames->items[at];
    return line;
}

/* The innermost of the most interesting frames. */
static size_t find_line(const frame_list *frames)
{
    size_t line = 0;
    for (size_t i = 1; i < frames->count; i++)
        if (frame_interest(frames->items[i]) > frame_interest(frames->items[line]))
            line = i;
    return line;
}

/* The innermost frame before `end` that means something, or `end`. */
static size_t find_relevant(const frame_list *frames, size_t end)
{
    size_t service = end;
    bool calls_model = false;
    for (size_t i = 0; i < end; i++) {
        const struct frame *frame = frames->items[i];
        /* What a module allocates is not the wrapper's or the optimizer's that called it. */
        calls_model |= frame->phase == PHASE_FORWARD || frame->traits & TRAIT_COMPILED;
        if (frame->relevance == RELEVANCE_SERVICE && !calls_model)
            service = min_u64(service, i);
        else if ((frame->relevance == RELEVANCE_STRATEGY && !calls_model) ||
                 (frame->relevance == RELEVANCE_MODEL && frame->origin != ORIGIN_ANONYMOUS))
            return min_u64(service, i);
    }
    return end;
}

static struct site_place place_under(const frame_list *frames, size_t line, size_t *index)
{
    bool is_users = frame_interest(frames->items[line]) >= ORIGIN_ANONYMOUS;
    size_t end = is_users ? line : frames->count, found = find_relevant(frames, end);
    *index = found < end ? found : line;
    return (struct site_place){outermost_on_line(frames, *index),
                               is_users && found < end ? outermost_on_line(frames, line) : NULL};
}

struct site_place find_place(const frame_list *frames, size_t *index)
{
    *index = find_line(frames);
    if (!frames->count || frames->items[*index]->origin == ORIGIN_NATIVE_LIBRARY)
        return (struct site_place){0};
    return place_under(frames, *index, index);
}

/* Inductor makes its buffers empty, so its own word on what they are for says more. */
static void name_kernel(struct site_name *name, const char *operators)
{
    if (*name->operation && !starts_with(name->operation, "aten::empty"))
        return;
    *name->operation = '\0';
    if (strchr(operators, ' '))
        name->fused = operators;
    else
        set_part(name->operation, operators, strlen(operators));
}

static void find_node_and_operator(struct site_name *name, const frame_list *frames)
{
    bool under_python = false;
    const char *outermost = NULL, *kernel = NULL;
    size_t length = 0;
    for (size_t i = 0; i < frames->count; i++) {
        const struct frame *frame = frames->items[i];
        under_python |= frame->python;
        const char *found =
            under_python || *name->node ? NULL : operator_in_symbol(frame->function, &length);
        outermost = found ? found : outermost;
        kernel = kernel || *name->node ? kernel : frame->operators;
        if (!*name->node)
            match_node(name, frame->function);
        if (strcmp(name->node, "PyNode") == 0 && ends_with(frame->function, "PyNode::apply"))
            name_python_node(name, frames, i);
    }
    if (outermost)
        snprintf(name->operation, NAME_PART, "aten::%.*s",
                 (int)operator_name_length(outermost, length), outermost);
    if (kernel)
        name_kernel(name, kernel);
}

struct site_name name_site(const struct catalog *catalog, uint32_t stack)
{
    struct site_name name = {0};
    AUTO_FREE frame_list frames = {0};
    struct stack_parts parts = frames_merge(&frames, catalog, stack);
    const struct stack *own = catalog_stack(catalog, stack);
    bool in_backward = parts.backward < frames.count || (own && own->flags & STACK_BACKWARD);
    size_t line = find_line(&frames);
    if (frames.count && frames.items[line]->origin == ORIGIN_NATIVE_LIBRARY)
        line = find_native_line(&frames, in_backward);
    size_t site = line;
    if (line < frames.count) {
        name.line = outermost_on_line(&frames, line);
        name.place = place_under(&frames, line, &site);
    }
    find_node_and_operator(&name, &frames);
    name.is_compiled = !*name.node && runs_compiled(&frames, site);
    if (name.line && !*name.node && name.line->origin != ORIGIN_NATIVE_LIBRARY) {
        /* What a forward line calls is not what allocates in backward. */
        if (line < parts.forward)
            find_call(name.line_call, &frames, line);
        if (site == line)
            memcpy(name.call, name.line_call, NAME_PART);
        else if (site < parts.forward)
            find_call(name.call, &frames, site);
    }
    bool is_callee = site < parts.backward && parts.backward < frames.count;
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

uint64_t place_key(struct site_place place)
{
    uint64_t key = line_key(place.frame);
    return place.under ? hash_step(~key, line_key(place.under)) : key;
}

static void text_place(struct text *out, const char *file, uint64_t line)
{
    text_styled(out, STYLE_PLACE, "%s:%" PRIu64, file, line);
}

/* As IPython's tracebacks have it. */
static void text_cell_place(struct text *out, const struct frame *frame, uint64_t last_line)
{
    text_styled(out, STYLE_PLACE, "Cell In[%" PRIu32 "]", frame_cell(frame));
    if (last_line > frame->position)
        text_styled(out, STYLE_PLACE, ", lines %" PRIu64 "-%" PRIu64, frame->position, last_line);
    else if (frame->position)
        text_styled(out, STYLE_PLACE, ", line %" PRIu64, frame->position);
}

void text_python_function(struct text *out, const struct frame *frame)
{
    if (!frame_cell(frame))
        text_add(out, " %s", frame_function(frame));
    else if (!starts_with_any(frame->function, "<module> <cell"))
        text_add(out, " in %s", frame_function(frame));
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
    if (frame_cell(frame)) {
        text_cell_place(out, frame, 0);
        text_python_function(out, frame);
    } else if (frame->python && frame->position) {
        text_place(out, file, frame->position);
        text_add(out, " %s", frame_function(frame));
    } else if (frame->python) {
        text_add(out, "%s %s", file, frame_function(frame));
    } else if (*frame->function && !*file && !frame->position) {
        text_add(out, "%s", frame->function);
    } else if (*frame->function) {
        text_add(out, "%s (%s+0x%" PRIx64 ")", frame->function, file, frame->position);
    } else {
        text_add(out, "%s+0x%" PRIx64, file, frame->position);
    }
}

/* A name of one word, such as utils.py, says too little without its package. */
static const char *brief_file(const struct frame *frame)
{
    const char *leaf = path_leaf(frame->file);
    return *leaf != '_' && strchr(leaf, '_') ? leaf : frame_short_file(frame);
}

void text_python_place(struct text *out, const struct frame *frame, uint64_t last_line)
{
    if (frame_cell(frame))
        text_cell_place(out, frame, last_line);
    else if (last_line > frame->position)
        text_styled(out, STYLE_PLACE, "%s:%" PRIu64 "-%" PRIu64, brief_file(frame), frame->position,
                    last_line);
    else if (frame->position)
        text_place(out, brief_file(frame), frame->position);
    else
        text_add(out, "%s", brief_file(frame));
}

void text_site_frame(struct text *out, const struct frame *frame, bool has_many_calls)
{
    if (frame->python) {
        text_python_place(out, frame, 0);
        text_python_function(out, frame);
    } else {
        (has_many_calls ? text_line : text_frame)(out, frame);
    }
}

void text_site_context(struct text *out, struct site_place place)
{
    if (place.under) {
        text_add(out, ", under ");
        text_python_place(out, place.under, 0);
    }
}

/* "fused pow+mean+add" */
static void append_fused(struct buffer *out, const char *operators)
{
    for (size_t length; operators && *operators; operators += length + (operators[length] == ' ')) {
        operators += starts_with(operators, "aten::") ? strlen("aten::") : 0;
        length = strcspn(operators, " ");
        buffer_printf(out, "%s%.*s", out->count ? "+" : "fused ", (int)length, operators);
    }
}

void text_site_detail(struct text *out, const struct site_name *name)
{
    const char *function = strrchr(name->call, '.');
    bool repeats_operator = function && starts_with(name->operation, "aten::") &&
                            strcmp(function + 1, name->operation + strlen("aten::")) == 0;
    const struct frame *frame = name->place.frame;
    bool repeats_node = strchr(name->node, '.') && frame && is_named_by(frame, name->node);
    AUTO_FREE struct buffer fused = {0};
    append_fused(&fused, name->fused);
    const char *parts[] = {name->call,
                           name->is_compiled ? "compiled code" : "",
                           repeats_node ? "" : name->node,
                           repeats_operator ? "" : name->operation,
                           fused.count ? buffer_string(&fused) : "",
                           name->library};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (*parts[i]) {
            text_add(out, " ");
            text_step(out, parts[i]);
        }
    }
}

void text_name(struct text *out, const struct site_name *name)
{
    if (name->place.frame)
        text_site_frame(out, name->place.frame, false);
    else
        text_add(out, UNKNOWN_SITE);
    text_site_detail(out, name);
    text_site_context(out, name->place);
}

void text_site_name(struct text *out, const struct catalog *catalog, uint32_t stack)
{
    struct site_name name = name_site(catalog, stack);
    text_name(out, &name);
}
