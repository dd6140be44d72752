#include "recorder/stacks/inductor.h"

#include "base/bytes.h"
#include "base/packages.h"
#include "core/stacks/frame.h"
#include "recorder/stacks/source_file.h"

#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define LIST_START ", Original ATen: ["
#define EXTERNAL "extern_kernels."

enum { MOST_BUFFERS = 256 };

/* They allocate nothing, and nearly every kernel has some. */
static const char views[] = "alias as_strided detach expand permute reshape select slice split "
                            "squeeze t transpose unsqueeze view _unsafe_view";

struct line_use {
    uint32_t text; /* where it begins, plus one */
    struct kernel_lines kernel;
};

/* A graph runs from top to bottom, so its frames come together and one file is enough. */
static struct {
    char *file;
    struct buffer texts; /* each with its zero */
    VEC(struct line_use) lines;
    bool has_preface; /* added after Inductor numbered the lines */
} known;

/* A buffer that was made since the last kernel. */
struct fresh_buffer {
    const char *name;
    size_t length, line;
};

struct parser {
    VEC(struct fresh_buffer) buffers;
    const char *list; /* of the comment whose kernel is still to come; or NULL */
    uint32_t last_kernel;
};

/* Appends "aten.t, aten.mm]" as "aten::mm". A list that is too long ends in "...". */
static void append_list(struct buffer *out, const char *list, bool with_views)
{
    size_t start = out->count;
    for (size_t space; (space = strspn(list, WORD)) && list[space] == '.';) {
        AUTO_FREE char *name =
            memory_printf("%.*s", (int)strspn(list + space + 1, WORD), list + space + 1);
        if (out->count - start + space + strlen(name) + sizeof " :: ..." > MAX_OPERATORS_TEXT) {
            buffer_printf(out, "%s", out->count > start ? " ..." : "");
            return;
        }
        if (with_views || !starts_with(list, "aten.") || !is_among(name, views))
            buffer_printf(out, "%s%.*s::%s", out->count > start ? " " : "", (int)space, list, name);
        list += strcspn(list, ",]");
        list += strspn(list, ", ");
    }
}

/* The comment on a library's kernel also lists what its inputs were made of. */
static uint32_t add_text(const char *list, const char *call)
{
    size_t start = known.texts.count;
    const char *external = strstr(call, EXTERNAL);
    external = external ? external + strlen(EXTERNAL) : "";
    if (starts_with_any(external, "mm( addmm( bmm( baddbmm( convolution("))
        buffer_printf(&known.texts, "aten::%.*s", (int)strspn(external, WORD), external);
    else
        append_list(&known.texts, list, false);
    if (known.texts.count == start)
        append_list(&known.texts, list, true);
    *vec_push(&known.texts) = '\0';
    return (uint32_t)start + 1;
}

static bool names_buffer(const char *call, const struct fresh_buffer *buffer)
{
    for (size_t length; *call; call += length ? length : 1)
        if ((length = strspn(call, WORD)) == buffer->length && !memcmp(call, buffer->name, length))
            return true;
    return false;
}

/* A kernel of another kind may have filled a buffer, and taken the comment. */
static void skip_line(struct parser *parser, const char *line, bool is_call)
{
    size_t kept = 0;
    vec_each (buffer, &parser->buffers)
        if (!names_buffer(line, buffer))
            parser->buffers.items[kept++] = *buffer;
    parser->buffers.count = kept;
    parser->list = is_call ? NULL : parser->list;
}

/* A buffer is for the next kernel only if that names it. One that is filled in parts, through
 * aliases, stays unknown. */
static void read_line(struct parser *parser, const char *line, size_t number)
{
    line += strspn(line, " ");
    size_t name = strspn(line, WORD);
    const char *value = starts_with(line + name, " = ") ? line + name + strlen(" = ") : "";
    if (*line == '#') {
        const char *list = strstr(line, LIST_START);
        parser->list = list ? list + strlen(LIST_START) : parser->list;
    } else if (starts_with(value, "empty_strided") || starts_with(value, "empty(")) {
        if (parser->buffers.count < MOST_BUFFERS)
            *vec_push(&parser->buffers) = (struct fresh_buffer){line, name, number};
    } else if (starts_with(line, "def ") || strstr(line, "async_compile.")) {
        parser->list = NULL; /* the comment on a kernel's definition */
        parser->buffers.count = 0;
    } else if (parser->list &&
               (strstr(line, ".run(") || strstr(line, EXTERNAL) || strstr(line, "torch.ops.") ||
                starts_with(line, "aten.") || starts_with(value, "aten."))) {
        struct line_use use = {add_text(parser->list, line),
                               {parser->last_kernel, (uint32_t)number}};
        *vec_reach(&known.lines, number) = use;
        parser->last_kernel = use.kernel.own;
        vec_each (buffer, &parser->buffers)
            known.lines.items[buffer->line] =
                names_buffer(line, buffer) ? use : (struct line_use){0};
        parser->list = NULL;
        parser->buffers.count = 0;
    } else {
        skip_line(parser, line, line[name] == '(' && !starts_with(line, "assert"));
    }
}

static void learn(const char *file)
{
    free(known.file);
    known.file = memory_strdup(file);
    vec_free(&known.texts);
    vec_free(&known.lines);
    AUTO_FREE char *source = source_read(file);
    known.has_preface = source && starts_with(source + (*source == 'r'), "\"\"\"");
    struct parser parser = {0};
    size_t number = 0;
    for (char *rest = source, *line; (line = strsep(&rest, "\n"));)
        read_line(&parser, line, ++number);
    vec_free(&parser.buffers);
}

static struct line_use use_of(const char *file, uint64_t line)
{
    if (!path_is_inductors(file))
        return (struct line_use){0};
    if (!known.file || strcmp(known.file, file) != 0)
        learn(file);
    return line < known.lines.count ? known.lines.items[line] : (struct line_use){0};
}

const char *inductor_operators(const char *file, uint64_t line)
{
    uint32_t start = use_of(file, line).text;
    return start && known.texts.items[start - 1] ? (const char *)known.texts.items + start - 1
                                                 : NULL;
}

struct kernel_lines inductor_kernel(const char *file, uint64_t line)
{
    struct line_use use = use_of(file, line);
    return known.has_preface ? (struct kernel_lines){0} : use.kernel;
}
