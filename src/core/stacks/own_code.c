#include "core/stacks/own_code.h"

#include "base/bytes.h"
#include "base/host.h"
#include "base/packages.h"

#define BLANKS " \t\r"
/* What a list that was written for a shell, an env file or YAML may have around a name. */
#define TRIMMINGS BLANKS "\"'[]"

static VEC(char *) packages, folders;

static void add_package(const char *name)
{
    if (name && *name)
        *vec_push(&packages) = memory_strdup(name);
}

/* `path` is absolute. Python does not resolve links in a file's name, so neither does this. */
static void add_folder(const char *path)
{
    struct buffer folder = {0};
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 2 && starts_with(path, "..")) {
            while (folder.count && folder.items[--folder.count] != '/')
                continue;
        } else if (length != 1 || *path != '.') {
            buffer_printf(&folder, "/%.*s", (int)length, path);
        }
    }
    char *text = (char *)buffer_string(&folder);
    *vec_push(&folders) = text;
    /* It is the same package in a trace from another machine. */
    add_package(path_in_installed(text));
}

static void add_name(const char *text, size_t length, const char *here)
{
    for (; length && strchr(TRIMMINGS, *text); length--)
        text++;
    while (length && strchr(TRIMMINGS "*/", text[length - 1]))
        length--;
    length -= length > 1 && text[length - 1] == '.' && !strchr("./", text[length - 2]); /* pkg.* */
    if (!length)
        return;
    AUTO_FREE char *name = memory_printf("%.*s", (int)length, text);
    bool is_home = *name == '~' && (!name[1] || name[1] == '/');
    const char *base = is_home ? getenv("HOME") : *name == '/' ? "" : here;
    if (!strchr("/.~", *name))
        add_package(name);
    if (!base)
        return;
    AUTO_FREE char *path = memory_printf("%s/%s", base, name + is_home);
    AUTO_FREE char *resolved = host_real_path(path);
    add_folder(path);
    if (resolved)
        add_folder(resolved);
}

void own_code_read_setting(const char *here)
{
    static bool is_read; /* a forked child has its parent's */
    const char *text = is_read ? NULL : getenv("CUTRACE_OWN_CODE");
    is_read = true;
    for (size_t length; text && *text; text += length + (text[length] != '\0')) {
        length = strcspn(text, ",:;\n");
        add_name(text, length, here);
        /* A blank may be part of a folder's name, or stand between two names. */
        for (size_t at = 0, word; at < length; at += word + 1)
            if ((word = strcspn(text + at, BLANKS ",:;\n")) < length)
                add_name(text + at, word, here);
    }
}

/* "My-Lib.models" is my_lib/models. */
static char plain(char letter)
{
    return (char)(letter == '-'                    ? '_'
                  : letter == '.'                  ? '/'
                  : letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a'
                                                   : letter);
}

static bool package_has(const char *package, const char *file)
{
    for (; *package; package++, file++)
        if (plain(*package) != plain(*file))
            return false;
    return !*file || plain(*file) == '/';
}

/* A project's folder often holds a whole environment, which is no more the user's for that. */
static bool folder_has(const char *folder, const char *file)
{
    const char *rest = starts_with(file, folder) ? file + strlen(folder) : NULL;
    if (!rest || (*rest && *rest != '/') || path_in_installed(rest))
        return false;
    const char *standard = path_standard_folder(file);
    return standard ? standard + strlen("/lib64") < rest
                    : path_in_installed(file) || ends_with(folder, "/bin") || !*rest;
}

bool own_code_covers(const char *file)
{
    const char *installed = packages.count ? path_in_installed(file) : NULL;
    vec_each (package, &packages)
        if (installed && package_has(*package, installed))
            return true;
    vec_each (folder, &folders)
        if (folder_has(*folder, file))
            return true;
    return false;
}
