#include "recorder/stacks/source_file.h"

#include "base/host.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define BLANKS " \t\r\f"

enum { LARGEST_FILE = 32 * 1024 * 1024 };

char *source_read_at_most(const char *file, uint64_t most_bytes)
{
    int fd = open(file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return NULL;
    struct stat status;
    char *text = NULL;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
        (uint64_t)status.st_size <= most_bytes) {
        text = memory_zeroed((size_t)status.st_size + 1);
        if (file_read_at(fd, text, (size_t)status.st_size, 0) < 0)
            *text = '\0';
    }
    close(fd);
    return text;
}

char *source_read(const char *file)
{
    return source_read_at_most(file, LARGEST_FILE);
}

struct source_file source_open(const char *file)
{
    struct source_file source = {.text = source_read(file)};
    for (char *rest = source.text, *line; (line = strsep(&rest, "\n"));)
        *vec_push(&source.lines) = line;
    return source;
}

void source_close(struct source_file *source)
{
    free(source->text);
    vec_free(&source->lines);
}

static const char *line_at(const struct source_file *source, size_t number)
{
    return number && number <= source->lines.count ? source->lines.items[number - 1] : "";
}

static const char *unindented(const char *line)
{
    return line + strspn(line, BLANKS);
}

bool source_line_is(const struct source_file *source, size_t number, const char *text)
{
    const char *line = unindented(line_at(source, number));
    size_t same = 0;
    for (text = unindented(text); text[same] && text[same] == line[same];)
        same++;
    return same && !*unindented(line + same) && !*unindented(text + same);
}

/* The nearest line above that is indented less, or 0. A signature may end on a line of its own. */
static size_t enclosing_line(const struct source_file *source, size_t number)
{
    size_t depth = strspn(line_at(source, number), BLANKS);
    while (depth && --number) {
        const char *line = line_at(source, number);
        size_t indent = strspn(line, BLANKS);
        if (indent < depth && line[indent] && !strchr("#)]", line[indent]))
            return number;
    }
    return 0;
}

/* A new copy of the name after `keyword`, or NULL if the line begins otherwise. */
static char *name_after(const char *line, const char *keyword)
{
    line = unindented(line);
    if (!starts_with(line, keyword))
        return NULL;
    line = unindented(line + strlen(keyword));
    return memory_printf("%.*s", (int)strcspn(line, BLANKS "([:"), line);
}

size_t source_definition(const struct source_file *source, size_t number, const char *function)
{
    for (; number; number = enclosing_line(source, number)) {
        AUTO_FREE char *name = name_after(line_at(source, number), "def ");
        if (name)
            return strcmp(name, function) == 0 ? number : 0;
    }
    return 0;
}

bool source_defines_between(const struct source_file *source, size_t first, size_t end)
{
    for (size_t number = first; number < min_u64(end, source->lines.count + 1); number++)
        if (starts_with(unindented(line_at(source, number)), "def "))
            return true;
    return false;
}

char *source_class(const struct source_file *source, size_t definition)
{
    return name_after(line_at(source, enclosing_line(source, definition)), "class ");
}
