#include "tools/input/input.h"

#include "base/hash.h"
#include "tools/input/contents.h"
#include "tools/input/file_names.h"
#include "tools/input/held.h"
#include "tools/input/source.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

static struct {
    struct hash_table files; /* by device and inode */
    char *unwritten_path;    /* the path that stands for `unwritten` */
    struct cursor unwritten;
} listed;

static uint64_t file_key(const struct stat *status)
{
    return hash_step(hash_step(0, status->st_dev), status->st_ino);
}

static void list_file(const char *path, input_visitor *visit, void *context)
{
    struct stat status;
    int fd = -1;
    const char *problem = source_open(path, &fd);
    if (problem) {
        visit(context, path, problem);
        return;
    }
    if (fstat(fd, &status) == 0)
        hash_put(&listed.files, file_key(&status), 1);
    if (held_has(path))
        visit(context, path, NULL);
    else
        contents_list(path, fd, true, visit, context);
    close(fd);
}

/* The trace that a saved report is named after; or any other path as it is. The caller frees it. */
static char *trace_path_of(const char *path)
{
    size_t suffix = name_report_suffix(path);
    return memory_printf("%.*s%s", (int)(strlen(path) - suffix), path, suffix ? TRACE_SUFFIX : "");
}

struct selection {
    const char *wanted;
    input_visitor *visit;
    void *context;
    bool has_any;
};

static bool is_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return starts_with(path, folder) && (!path[length] || path[length] == '/');
}

static void select_wanted(void *context, const char *path, const char *problem)
{
    struct selection *selection = context;
    const char *wanted = selection->wanted;
    if (is_within(path, wanted) || name_key(path) == hash_bytes(wanted, strlen(wanted), 0) ||
        (problem && is_within(wanted, path))) {
        selection->has_any = true;
        selection->visit(selection->context, path, problem);
    }
}

/* Messages name a trace inside an archive by its path, so people type that path too. */
static void list_inside(const char *path, input_visitor *visit, void *context)
{
    struct stat status;
    AUTO_FREE struct buffer wanted = {0};
    AUTO_FREE char *outer = memory_strdup(path);
    while (stat(outer, &status) < 0 && strrchr(outer, '/'))
        *strrchr(outer, '/') = '\0';
    AUTO_FREE char *name = trace_path_of(name_without_start(path + strlen(outer)));
    buffer_printf(&wanted, "%s/%s", outer, name);
    while (wanted.count && wanted.items[wanted.count - 1] == '/')
        wanted.count--;
    struct selection selection = {buffer_string(&wanted), visit, context, false};
    if (held_has(selection.wanted))
        select_wanted(&selection, selection.wanted, NULL);
    else
        list_file(outer, select_wanted, &selection);
    if (!selection.has_any)
        visit(context, path, "no trace by that name is in the file");
}

static void list_beside_report(const char *report, input_visitor *visit, void *context)
{
    AUTO_FREE char *trace = trace_path_of(report), *found = name_on_disk(trace);
    AUTO_FREE char *leaf = printable_copy(path_leaf(trace));
    AUTO_FREE char *problem =
        memory_printf("it is a saved report, and its trace %s is not beside it", leaf);
    if (found)
        list_file(found, visit, context);
    else
        visit(context, report, problem);
}

void input_offer(const char *path, const struct buffer *zip)
{
    free(listed.unwritten_path);
    listed.unwritten_path = memory_strdup(path);
    listed.unwritten = cursor_over(zip->items, zip->count);
}

static void list_unwritten(input_visitor *visit, void *context)
{
    /* The traces of standard input, which has the same name, may be needed again. */
    const char *path =
        strcmp(listed.unwritten_path, STANDARD_INPUT) ? listed.unwritten_path : "standard output";
    CLEANUP(scratch_close) struct scratch file;
    const char *problem = scratch_open(&file);
    if (problem ||
        (problem = scratch_write(&file, listed.unwritten.at, cursor_left(&listed.unwritten), 0)))
        visit(context, path, problem);
    else
        contents_list(path, file.fd, false, visit, context);
}

void input_list(const char *path, input_visitor *visit, void *context)
{
    const char *problem;
    struct stat status;
    int error = strcmp(path, STANDARD_INPUT) == 0 ? ENOENT : stat(path, &status) < 0 ? errno : 0;
    if (!error) /* a saved report is an input too, though it is never opened */
        hash_put(&listed.files, file_key(&status), 1);
    if (listed.unwritten_path && strcmp(path, listed.unwritten_path) == 0)
        list_unwritten(visit, context);
    else if (!error && S_ISDIR(status.st_mode))
        folder_list(path, list_file, visit, context);
    else if (!error && name_report_suffix(path))
        list_beside_report(path, visit, context);
    else if (error == ENOTDIR)
        list_inside(path, visit, context);
    else if ((problem = source_prepare(path)))
        visit(context, path, problem);
    else
        list_file(path, visit, context);
}

static const char *open_trace(struct reader *reader, const char *path, bool header_only)
{
    struct scratch file = {.fd = -1};
    bool is_held = held_has(path);
    const char *problem =
        is_held ? held_open(path, header_only, &file) : source_open(path, &file.fd);
    *reader = (struct reader){.fd = file.fd};
    problem = problem ? problem : reader_adopt(reader, file.fd);
    /* Whatever runs here under that pid now, a copy is not following it. */
    if (is_held || source_is_copy(path))
        reader->identity.process_start = 0;
    return problem;
}

const char *input_peek(struct reader *reader, const char *path)
{
    return open_trace(reader, path, true);
}

const char *input_open(struct reader *reader, const char *path)
{
    return open_trace(reader, path, false);
}

bool is_input_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && hash_get(&listed.files, file_key(&status));
}

void input_forget(void)
{
    held_forget();
    free(listed.unwritten_path);
    listed.unwritten_path = NULL;
    hash_clear(&listed.files);
}
