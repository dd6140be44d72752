/* What is kept of a path. It is written anew from its parts, so that base/packages.c and
 * core/stacks/origins.c tell the same of it as of the original. */
#include "tools/bundle/scrub.h"

#include "base/packages.h"
#include "tools/input/folder.h"

#include <ctype.h>
#include <inttypes.h>

/* Paths are cut at 1,024 bytes or just before, so the end of a long one may be a folder's name. */
enum { LONGEST_WHOLE_PATH = 1000, INDUCTOR_HASH_LENGTH = 51 };

static const char *const system_folders[] = {
    "/usr/lib/x86_64-linux-gnu/",
    "/usr/lib/aarch64-linux-gnu/",
    "/lib/x86_64-linux-gnu/",
    "/lib/aarch64-linux-gnu/",
    "/usr/lib64/",
    "/lib64/",
    "/usr/local/cuda/lib64/",
    "/usr/bin/",
};

static const char *const home_folders[] = {"/home/", "/homes/", "/Users/",        "/users/",
                                           "/user/", "/u/",     "/torchinductor_"};

static struct word_list extensions = {
    .words = "abi3 bin cpython dll exe ipynb out py pyc pyd pyw pyx so "};

static size_t length_of(const char *start, const char *end)
{
    return (size_t)(end - start);
}

/* A snapshot may come from Windows. The caller frees the result. */
static char *with_slashes(const char *path)
{
    char *copy = memory_strdup(path);
    path_use_slashes(copy);
    return copy;
}

void scrubber_learn_file(struct scrubber *scrubber, const char *original)
{
    AUTO_FREE char *path = with_slashes(original);
    const char *leaf = path_leaf(path), *installed = path_in_installed(path);
    hash_put(&scrubber->modules, word_key(leaf, strcspn(leaf, ".")), true);
    for (size_t i = 0; i < COUNT_OF(home_folders); i++) {
        const char *home = strstr(path, home_folders[i]);
        const char *name = home ? home + strlen(home_folders[i]) : leaf;
        if (name < (installed ? installed : leaf))
            scrubber_learn_user(scrubber, name, strcspn(name, "/"));
    }
}

bool source_is_public(const char *path)
{
    const char *package = path_in_package(path);
    return package ? is_listed(&public_packages, package, strcspn(package, "/."))
                   : path_standard_folder(path) || starts_with(path, "<frozen ");
}

bool binary_is_public(const char *path)
{
    const char *leaf = path_leaf(path);
    return is_listed(&public_binaries, leaf, strcspn(leaf, ".-"));
}

/* Each dot starts a number or a known extension, which tells a file's name from a domain's. */
static bool is_file_name(const char *leaf)
{
    const char *version = strstr(leaf, ".so.");
    for (const char *dot = leaf; (dot = strchr(dot, '.')); dot++)
        if (!isdigit((unsigned char)dot[1]) &&
            !is_listed(&extensions, dot + 1, word_span(dot + 1, "")))
            return false;
    return !leaf[word_span(leaf, ".+- ()")] &&
           !may_hold_address(leaf, version ? length_of(leaf, version) : strlen(leaf));
}

static bool is_in_folder(const char *path, const char *leaf, const char *folder)
{
    return length_of(path, leaf) >= strlen(folder) && starts_with(leaf - strlen(folder), folder);
}

static void append_leaf(struct scrubber *scrubber, struct buffer *out, const char *path,
                        bool is_python)
{
    const char *leaf = path_leaf(path);
    /* Python takes any text for a file's name, a folder's or a server's too. */
    bool is_file = strlen(path) <= LONGEST_WHOLE_PATH && !is_in_folder(path, leaf, "://") &&
                   (!is_python || ends_with(leaf, ".py") || ends_with(leaf, ".pyx") ||
                    ends_with(leaf, ".ipynb") || is_in_folder(path, leaf, "/bin/"));
    if (is_python && *leaf == 'c' && path_is_generated(leaf) &&
        scrubber->privacy == PRIVACY_HASHED) {
        /* Inductor's files are known by the shape of their names. */
        uint64_t number = alias_number(&scrubber->words, leaf, strlen(leaf));
        buffer_printf(out, "c");
        for (int i = 0; i < INDUCTOR_HASH_LENGTH; i++, number /= 26)
            buffer_printf(out, "%c", 'a' + (int)(number % 26));
        buffer_printf(out, ".py");
    } else if (is_file && is_file_name(leaf)) {
        bool in_library = is_python ? source_is_public(path) : binary_is_public(path);
        scrub_keep(scrubber, out, leaf, strlen(leaf),
                   (struct exemptions){in_library, .starts = file_starts});
    } else {
        scrub_replace(scrubber, out, leaf, strlen(leaf));
        buffer_printf(out, "%s", is_python && strchr(leaf, '.') ? ".py" : "");
    }
}

/* One alias stands for all the folders from `path` to `end`. */
static void append_alias(struct scrubber *scrubber, struct buffer *out, const char *path,
                         const char *end, const char *then)
{
    buffer_printf(out, FOLDER_ALIAS "%" PRIu64 "%s",
                  alias_number(&scrubber->folders, path, length_of(path, end)), then);
}

/* The folders from a package's top down. They stay if they are a library's words, or if
 * `are_modules`, which is so while they spell the name by which installed code is imported. */
static void append_folders(struct scrubber *scrubber, struct buffer *out, const char *at,
                           bool in_library, bool are_modules)
{
    for (const char *slash; (slash = strchr(at, '/')); at = slash + 1) {
        size_t length = length_of(at, slash);
        are_modules &= word_span(at, "") == length && !may_hold_address(at, length);
        if (strspn(at, ".") == length || (in_library && is_library_word(at, length)))
            buffer_append(out, at, length);
        else if (are_modules)
            scrub_keep(scrubber, out, at, length, (struct exemptions){0});
        else
            scrub_replace(scrubber, out, at, length);
        buffer_printf(out, "/");
    }
}

static void append_installed(struct scrubber *scrubber, struct buffer *out, const char *path,
                             const char *package)
{
    bool in_library = source_is_public(path);
    bool is_dist_packages = is_in_folder(path, package, "dist-packages/");
    append_alias(scrubber, out, path, package,
                 is_dist_packages ? "/dist-packages/" : "/site-packages/");
    append_folders(scrubber, out, package, in_library,
                   in_library ||
                       hash_get(&scrubber->packages, word_key(package, strcspn(package, "/"))));
}

static void append_standard(struct scrubber *scrubber, struct buffer *out, const char *path,
                            const char *slash)
{
    const char *below = strchr(slash + 1, '/') + 1;
    bool is_versioned = starts_with(below, "python3.");
    /* Without its drive, only the capital tells Windows's library from a program's "lib". */
    append_alias(scrubber, out, path, slash, is_versioned ? "/lib/" : "/Lib/");
    if (is_versioned) {
        const char *minor = below + strlen("python3.");
        buffer_printf(out, "python3.%.*s/", (int)min_u64(strspn(minor, DIGITS), 2), minor);
        below = strchr(minor, '/') + 1;
    }
    append_folders(scrubber, out, below, true, false);
}

/* The folders of a file that is in no package. */
static void append_plain_folders(struct scrubber *scrubber, struct buffer *out, const char *path)
{
    static const char *const of_commands[] = {"/bin/", "/Scripts/", ".exe/"};
    const char *leaf = path_leaf(path), *then = "/";
    for (size_t i = 0; i < COUNT_OF(system_folders); i++) {
        if (starts_with(path, system_folders[i]) && path + strlen(system_folders[i]) == leaf) {
            buffer_printf(out, "%s", system_folders[i]);
            return;
        }
    }
    for (size_t i = 0; i < COUNT_OF(of_commands); i++)
        then = is_in_folder(path, leaf, of_commands[i]) ? of_commands[i] : then;
    if (path_is_notebook_cell(path))
        buffer_printf(out, "/ipykernel_0/");
    else if (leaf > path)
        append_alias(scrubber, out, path, leaf, then);
}

static void append_path(struct scrubber *scrubber, struct buffer *out, const char *path,
                        bool is_python)
{
    const char *found;
    if ((found = path_in_installed(path))) {
        append_installed(scrubber, out, path, found);
    } else if ((found = path_standard_folder(path))) {
        append_standard(scrubber, out, path, found);
    } else if ((found = path_in_package(path))) { /* a library's checkout */
        append_alias(scrubber, out, path, found, is_in_folder(path, found, "src/") ? "/src/" : "/");
        append_folders(scrubber, out, found, true, false);
    } else {
        append_plain_folders(scrubber, out, path);
    }
    append_leaf(scrubber, out, path, is_python);
}

/* "<string>", "<frozen runpy>", or whatever else a program gave to compile(). */
static void append_pseudo_path(struct scrubber *scrubber, struct buffer *out, const char *path)
{
    static const char *const kinds[] = {"<frozen ", "<ipython-input-", "<ipython", "<"};
    const char *const *kind = kinds;
    while (!starts_with(path, *kind))
        kind++;
    const char *name = path + strlen(*kind);
    bool is_known = ends_with(name, ">");
    for (const char *at = name; is_known && *at; at += strcspn(at, ".>") + 1)
        is_known = is_listed(&common_words, at, strcspn(at, ".>")) ||
                   (kind == kinds && is_library_word(at, strcspn(at, ".>")));
    buffer_printf(out, "%s%s", *kind, is_known ? name : "");
    if (!is_known) {
        scrub_replace(scrubber, out, name, strlen(name));
        buffer_printf(out, ">");
    }
}

void scrub_source_path(struct scrubber *scrubber, struct buffer *out, const char *text)
{
    static const char graph[] = "<eval_with_key>";
    AUTO_FREE char *path = with_slashes(text);
    if (starts_with(path, graph)) { /* its number may be followed by " from FILE" */
        const char *number = path + strlen(graph);
        size_t length = *number == '.' ? 1 + strspn(number + 1, DIGITS) : 0;
        buffer_append(out, path, strlen(graph) + length);
    } else if (path_is_timed_cell(path)) {
        buffer_printf(out, "%s", path);
    } else if (*path == '<' && !path_in_package(path) && !path_standard_folder(path)) {
        append_pseudo_path(scrubber, out, path);
    } else {
        append_path(scrubber, out, path, true);
    }
}

void scrub_binary_path(struct scrubber *scrubber, struct buffer *out, const char *text)
{
    append_path(scrubber, out, text, false);
}

/* All but a module's last name are folders. That may be one too, unless a frame's file has it. */
void scrub_script(struct scrubber *scrubber, struct buffer *out, const char *text)
{
    const char *dot = strrchr(text, '.'), *last = dot ? dot + 1 : text;
    bool is_module = !text[word_span(text, ".")], is_public = is_module;
    for (const char *at = text; is_public && at <= last; at += strcspn(at, ".") + 1)
        is_public = at == text ? is_listed(&public_packages, at, strcspn(at, "."))
                               : is_library_word(at, strcspn(at, "."));
    if (is_public)
        buffer_append(out, text, strlen(text));
    else if (ends_with(text, ".py"))
        append_leaf(scrubber, out, text, true);
    else if (is_module && hash_get(&scrubber->modules, word_key(last, strlen(last))))
        scrub_keep(scrubber, out, last, strlen(last), (struct exemptions){0});
    else
        scrub_replace(scrubber, out, text, strlen(text));
}
