#include "tools/input/folder.h"

#include "base/hash.h"
#include "tools/input/extract.h"
#include "tools/input/file_names.h"
#include "trace/header.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* Enough for some thousands of nodes, whose folders were zipped and unzipped a few times. */
enum { MOST_FOLDERS_DOWN = 4, MOST_FOLDERS = 10000, MOST_OTHER_FILES = 100000, NAMES_SHOWN = 3 };

#define TOO_WIDE \
    "the search stopped at 10,000 folders or 100,000 other files; name a folder nearer the traces"

typedef VEC(char *) path_list;

struct search {
    file_lister *list;
    input_visitor *visit;
    void *context;
    path_list folders; /* those that are read and those to read, nearest first */
    path_list files[NAME_OTHER];
    path_list forbidden;    /* other users' */
    struct hash_table seen; /* folders, by device and inode */
    size_t other_files;
    bool has_reports, is_cut_short;
    bool has_found, has_complained;
};

static void shorten(path_list *paths, size_t count)
{
    while (paths->count > count)
        free(paths->items[--paths->count]);
}

static void paths_free(path_list *paths)
{
    shorten(paths, 0);
    vec_free(paths);
}

static int by_path(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static bool is_forbidden(const char *path)
{
    struct stat status;
    return access(path, R_OK) < 0 && errno == EACCES && stat(path, &status) == 0 &&
           status.st_uid != geteuid();
}

static bool is_folder(const char *path, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static void sort_out(struct search *search, const char *folder, const struct dirent *entry)
{
    const char *name = entry->d_name;
    enum name_kind kind = name_kind(name);
    if (kind != NAME_TRACE && (*name == '.' || strcmp(name, "__MACOSX") == 0))
        return;
    char *path = memory_printf("%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name);
    if (kind != NAME_TRACE && is_folder(path, entry)) {
        *vec_push(&search->folders) = path;
    } else if (kind != NAME_OTHER) {
        path_list *list = is_forbidden(path) ? &search->forbidden : &search->files[kind];
        *vec_push(list) = path;
    } else {
        search->has_reports |= name_report_suffix(name) != 0;
        search->other_files += !name_report_suffix(name);
        free(path);
    }
}

static bool is_new(struct search *search, DIR *folder)
{
    struct stat status = {0};
    fstat(dirfd(folder), &status);
    uint64_t key = hash_step(hash_step(0, status.st_dev), status.st_ino);
    bool was_seen = hash_get(&search->seen, key);
    hash_put(&search->seen, key, 1);
    return !was_seen;
}

/* Returns 0 or an errno. The first folder is read whole, however many files it has. */
static int read_folder(struct search *search, size_t index)
{
    const char *path = search->folders.items[index];
    size_t traces = search->files[NAME_TRACE].count, folders = search->folders.count;
    DIR *folder = opendir(path);
    if (!folder)
        return errno;
    bool reads = is_new(search, folder);
    for (const struct dirent *entry; reads && (entry = readdir(folder));) {
        sort_out(search, path, entry);
        search->is_cut_short |=
            index && search->other_files + search->folders.count > MOST_OTHER_FILES;
        reads = !search->is_cut_short;
    }
    closedir(folder);
    if (search->files[NAME_TRACE].count > traces)
        shorten(&search->folders, folders);
    return 0;
}

static void search_below(struct search *search)
{
    size_t index = 1;
    for (int depth = 1; depth <= MOST_FOLDERS_DOWN; depth++) {
        for (size_t end = search->folders.count; index < end; index++) {
            const char *path = search->folders.items[index];
            search->is_cut_short |= index > MOST_FOLDERS;
            if (search->is_cut_short)
                return;
            int error = read_folder(search, index);
            if (error && is_forbidden(path))
                *vec_push(&search->forbidden) = memory_strdup(path);
            else if (error && error != ENOENT)
                search->visit(search->context, path, strerror(error));
        }
    }
}

static void pass_on(void *context, const char *path, const char *problem)
{
    struct search *search = context;
    search->has_found |= !problem;
    search->has_complained |= problem != NULL;
    search->visit(search->context, path, problem);
}

/* A file that is there both plain and compressed counts once. Empties `paths`. */
static void visit_all(struct search *search, path_list *paths)
{
    CLEANUP(hash_clear) struct hash_table taken = {0};
    vec_sort(paths, by_path);
    vec_each (path, paths) {
        if (!hash_get(&taken, name_key(*path)))
            search->list(*path, pass_on, search);
        hash_put(&taken, name_key(*path), 1);
    }
    shorten(paths, 0);
}

static void append_names(struct buffer *out, path_list *paths, const char *folder)
{
    vec_sort(paths, by_path);
    for (size_t i = 0; i < paths->count && i < NAMES_SHOWN; i++) {
        const char *name = paths->items[i] + strlen(folder) + !ends_with(folder, "/");
        buffer_printf(out, "%s", i ? ", " : "");
        buffer_printable(out, name, strlen(name));
    }
    if (paths->count > NAMES_SHOWN)
        buffer_printf(out, " and %zu more", paths->count - NAMES_SHOWN);
}

static void explain(struct search *search, const char *folder)
{
    AUTO_FREE struct buffer why = {0};
    if (search->forbidden.count) {
        buffer_printf(&why, "no permission to read what other users have here: ");
        append_names(&why, &search->forbidden, folder);
    } else if (search->has_reports) {
        buffer_printf(&why, "it holds saved reports, but not their *" TRACE_SUFFIX " files");
    } else if (search->folders.count > search->seen.count) {
        buffer_printf(&why, "no *" TRACE_SUFFIX " files here or up to four folders down");
    } else {
        buffer_printf(&why, "no *" TRACE_SUFFIX " files here; a process leaves one only once it "
                            "allocates GPU memory");
    }
    search->visit(search->context, folder, buffer_string(&why));
}

/* A data set may be thousands of tars, so they have the limits of archives in an archive. */
static void visit_archives(struct search *search, path_list *paths, const char *folder)
{
    struct stat status;
    AUTO_FREE struct buffer why = {0};
    uint64_t bytes = 0;
    vec_each (path, paths)
        bytes += stat(*path, &status) == 0 ? (uint64_t)status.st_size : 0;
    if (paths->count < 2 || (paths->count <= MOST_ARCHIVES && bytes <= MOST_PACKED_BYTES)) {
        visit_all(search, paths);
        return;
    }
    buffer_printf(&why, "its archives are past the limit of 512 files or 4 GiB; name one of ");
    append_names(&why, paths, folder);
    pass_on(search, folder, buffer_string(&why));
}

/* A pickle or an archive may hold anything, so the search goes on until one has a trace. */
static void choose(struct search *search, const char *folder)
{
    path_list *traces = &search->files[NAME_TRACE], *snapshots = &search->files[NAME_SNAPSHOT],
              *archives = &search->files[NAME_ARCHIVE];
    if (!traces->count)
        visit_all(search, snapshots);
    if (search->has_found)
        return;
    CLEANUP(paths_free) path_list own_archives = *archives;
    *archives = (path_list){0};
    if (!traces->count)
        search_below(search);
    if (search->is_cut_short)
        pass_on(search, folder, TOO_WIDE);
    if (traces->count) {
        visit_all(search, traces);
    } else {
        visit_archives(search, &own_archives, folder);
        if (!search->has_found)
            visit_all(search, snapshots);
        if (!search->has_found)
            visit_archives(search, archives, folder);
    }
    if (!search->has_found && !search->has_complained)
        explain(search, folder);
}

void folder_list(const char *folder, file_lister *list, input_visitor *visit, void *context)
{
    struct search search = {.list = list, .visit = visit, .context = context};
    *vec_push(&search.folders) = memory_strdup(folder);
    int error = read_folder(&search, 0);
    if (error)
        visit(context, folder, strerror(error));
    else
        choose(&search, folder);
    for (size_t i = 0; i < COUNT_OF(search.files); i++)
        paths_free(&search.files[i]);
    paths_free(&search.folders);
    paths_free(&search.forbidden);
    hash_clear(&search.seen);
}
