#include "recorder/stacks/model_lines.h"

#include "base/hash.h"
#include "base/packages.h"
#include "recorder/python/graphs.h"
#include "recorder/python/text.h"
#include "recorder/stacks/inductor.h"
#include "recorder/stacks/source_file.h"

#define DYNAMO_FILE "torch/_dynamo/eval_frame.py"
#define FRAME_START "  File \""
#define LINE_START "\", line "
#define FUNCTION_START ", in "
#define RESUMED_START "torch_dynamo_resume_in_"

enum { MOST_FRAMES = 64, LONGEST_TEXT = 1024, ANSWERS_LIMIT = 1024 * 1024 };

/* Layers repeat, so few traces differ, and only those need the source files. */
static struct {
    struct hash_table starts; /* plus one */
    struct buffer answers;    /* each after its size */
    struct hash_table imported;
} known;

/* The frames that run a graph. */
struct run {
    const struct python_frame *graph, *inductor_call, *compiled_function;
};

struct traced_frame {
    const char *file, *function, *source;
    uint32_t line;
};

static char *text_of(const struct python_frame *frame, int member)
{
    return python_whole_string(&python_interpreter()->layout, FIELD(void *, frame->code, member));
}

static char *file_of(const struct python_frame *frame)
{
    return text_of(frame, python_interpreter()->layout.file);
}

static bool is_dynamos(const struct python_frame *frame)
{
    const struct python_layout *layout = &python_interpreter()->layout;
    return python_string_ends_with(layout, FIELD(void *, frame->code, layout->file), DYNAMO_FILE);
}

/* The innermost graph, if a compiled function calls it. A backward graph's nodes have the forward
 * lines, but its blocks go by their autograd node, as they do without a compiler. */
static struct run find_run(const struct python_stack *stack)
{
    const struct python_frame *end = stack->frames + stack->count, *frame = end;
    while (frame > stack->frames && !is_dynamos(frame - 1))
        frame--;
    if (frame == stack->frames)
        return (struct run){0};
    struct run run = {0};
    for (frame = stack->frames; frame < end; frame++) {
        AUTO_FREE char *file = file_of(frame);
        AUTO_FREE char *function = text_of(frame, python_interpreter()->layout.name);
        if (!run.graph) {
            run.graph = path_is_graph(file) ? frame : NULL;
        } else if (path_is_under(file, "torch/") && strstr(function, "backward")) {
            return (struct run){0};
        } else if (!run.compiled_function && is_dynamos(frame - 1) && !is_dynamos(frame)) {
            run.compiled_function = frame;
        } else if (!run.inductor_call && path_is_under(file, "torch/_inductor/output_code.py")) {
            run.inductor_call = frame;
        }
        if (run.compiled_function && !path_is_under(file, "torch/"))
            break;
    }
    return run;
}

static char *read_trace(const struct run *run)
{
    AUTO_FREE struct buffer texts = {0};
    uint32_t line = python_describe(run->graph, &texts);
    AUTO_FREE char *file = file_of(run->graph);
    if (!path_is_inductors(file))
        return graph_trace_of_fx(run->graph->code, file, line);
    struct kernel_lines kernel = inductor_kernel(file, line);
    return kernel.own && run->inductor_call
               ? graph_trace_of_inductor(run->inductor_call->code, file, kernel.previous, line,
                                         kernel.own)
               : NULL;
}

/* After a graph break, `forward` goes on as torch_dynamo_resume_in_forward_at_30. */
static const char *original_name(char *function)
{
    char *number = strrchr(function, '_');
    if (!starts_with(function, RESUMED_START))
        return function;
    char *name = function + strlen(RESUMED_START), *end = number - strlen("_at");
    if (end <= name || !starts_with(end, "_at_"))
        return function;
    *end = '\0';
    return name;
}

static bool parse_heading(struct traced_frame *frame, char *text)
{
    char *number = strstr(text, LINE_START), *end = NULL;
    unsigned long line = number ? strtoul(number + strlen(LINE_START), &end, 10) : 0;
    if (!line || line > INT32_MAX || !starts_with(end, FUNCTION_START) ||
        strlen(text) > LONGEST_TEXT)
        return false;
    *number = '\0';
    *frame = (struct traced_frame){text, original_name(end + strlen(FUNCTION_START)), "",
                                   (uint32_t)line};
    return true;
}

/* Outermost first, cutting `trace` into their texts. Returns 0 if it is not understood. */
static size_t parse_trace(struct traced_frame frames[MOST_FRAMES], char *trace)
{
    size_t count = 0;
    for (char *line; (line = strsep(&trace, "\n"));) {
        if (starts_with(line, FRAME_START)) {
            if (count == MOST_FRAMES ||
                !parse_heading(&frames[count++], line + strlen(FRAME_START)))
                return 0;
        } else if (count && !*frames[count - 1].source) {
            frames[count - 1].source = line;
        }
    }
    return count;
}

static bool is_imported(const struct run *run, const char *file)
{
    enum { NO = 1, YES };
    uint64_t hash = hash_text(1, file);
    if (!hash_get(&known.imported, hash))
        hash_put(&known.imported, hash,
                 graph_process_imported(run->inductor_call->code, file) ? YES : NO);
    return hash_get(&known.imported, hash) == YES;
}

/* Whether the outermost traced frame is in the function that runs the graph. Dynamo leaves some of
 * PyTorch's own out of a trace, such as the wrapper that it puts around an nn.Sequential. */
static bool is_in_compiled_function(const struct run *run, const struct traced_frame *frame,
                                    const struct source_file *source, size_t definition)
{
    AUTO_FREE char *file = file_of(run->compiled_function);
    size_t first =
        FIELD(uint32_t, run->compiled_function->code, python_interpreter()->layout.first_line);
    if (strcmp(file, frame->file) != 0)
        return path_is_under(file, "torch/");
    return first <= frame->line &&
           !source_defines_between(source, first, definition ? definition : frame->line);
}

/* Inductor's caches go by a graph's operators, and hand back the traces of whichever code had that
 * graph first: an earlier edit of the file, another program, or another function. */
static bool is_current(const struct run *run, const struct traced_frame *frame,
                       const struct source_file *source)
{
    return source_line_is(source, frame->line, frame->source) && is_imported(run, frame->file);
}

static bool append_frame(struct buffer *out, const struct run *run,
                         const struct traced_frame *frame, bool is_outermost)
{
    CLEANUP(source_close) struct source_file source = source_open(frame->file);
    size_t definition = source_definition(&source, frame->line, frame->function);
    if (run->inductor_call &&
        (!is_current(run, frame, &source) ||
         (is_outermost && !is_in_compiled_function(run, frame, &source, definition))))
        return false;
    /* As the frames that really run have it. */
    bool is_qualified = python_interpreter()->layout.qualified_name != ABSENT &&
                        source_line_is(&source, frame->line, frame->source);
    AUTO_FREE char *owner = is_qualified ? source_class(&source, definition) : NULL;
    AUTO_FREE char *qualified =
        owner ? memory_printf("%.*s.%s", LONGEST_TEXT, owner, frame->function) : NULL;
    AUTO_FREE struct buffer texts = {0};
    buffer_text(&texts, frame->file);
    buffer_text(&texts, frame->function);
    buffer_text(&texts, qualified ? qualified : "");
    buffer_varint(out, frame->line);
    buffer_varint(out, texts.count);
    buffer_append(out, texts.items, texts.count);
    return true;
}

static void learn(uint64_t hash, const struct run *run, char *trace)
{
    struct traced_frame frames[MOST_FRAMES];
    AUTO_FREE struct buffer answer = {0};
    bool is_sound = true;
    for (size_t i = parse_trace(frames, trace); is_sound && i-- > 0;)
        is_sound = path_is_graph(frames[i].file) || append_frame(&answer, run, &frames[i], i == 0);
    if (known.answers.count > ANSWERS_LIMIT) {
        hash_clear(&known.starts);
        known.answers.count = 0;
    }
    hash_put(&known.starts, hash, known.answers.count + 1);
    buffer_varint(&known.answers, is_sound ? answer.count : 0);
    if (is_sound && answer.count)
        buffer_append(&known.answers, answer.items, answer.count);
}

struct model_lines model_lines_find(const struct python_stack *stack)
{
    struct run run = stack->count && python_own_frame() ? find_run(stack) : (struct run){0};
    AUTO_FREE char *trace = run.compiled_function ? read_trace(&run) : NULL;
    if (!trace)
        return (struct model_lines){0};
    AUTO_FREE char *file = file_of(run.compiled_function);
    uint32_t first =
        FIELD(uint32_t, run.compiled_function->code, python_interpreter()->layout.first_line);
    uint64_t hash = hash_text(hash_text(2 * (uint64_t)first + !run.inductor_call, file), trace);
    if (!hash_get(&known.starts, hash))
        learn(hash, &run, trace);
    size_t start = hash_get(&known.starts, hash) - 1;
    struct cursor answer = cursor_over(known.answers.items + start, known.answers.count - start);
    uint64_t size = cursor_varint(&answer);
    return (struct model_lines){(size_t)(run.graph - stack->frames), cursor_take(&answer, size)};
}
