#include "recorder/capture/software.h"

#include "base/hash.h"
#include "base/packages.h"
#include "recorder/capture/proc_file.h"
#include "recorder/capture/process.h"
#include "trace/settings.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

static const struct {
    const char *file, *key; /* the version is what follows `file` in the name */
} versioned_files[] = {{"libcuda.so.", "nvidia-driver"}, {"libcudart.so.", "cuda-runtime"}};

/* The script or module on an interpreter's command line; NULL for -c and for standard input. */
static const char *script_among(const char *argument)
{
    for (; *argument == '-' && argument[1]; argument = next_string(argument)) {
        const char *option = argument[1] == '-' ? NULL : strpbrk(argument, "cmWX");
        if (option && *option == 'c')
            return NULL;
        if (option && *option == 'm')
            return option[1] ? option + 1 : next_string(argument);
        if ((option && !option[1]) || strcmp(argument, "--check-hash-based-pycs") == 0)
            argument = next_string(argument);
    }
    return *argument && *argument != '-' ? path_leaf(argument) : NULL;
}

void software_describe_launch(fact_sink *sink)
{
    /* A process may overwrite its command line, and then that is one string with spaces. */
    struct buffer arguments = {0};
    proc_file_read(process_with_script(), "cmdline", &arguments);
    const char *first = (const char *)arguments.items;
    char *program = proc_program();
    if (program)
        sink("program", path_leaf(program));
    if (starts_with(path_leaf(first), "python") && !strchr(path_leaf(first), ' ')) {
        const char *script = script_among(next_string(first));
        if (script && *script)
            sink("script", script);
    }
    free(program);
    vec_free(&arguments);

    for (const char *const *name = recorded_variables; *name; name++) {
        char key[64];
        snprintf(key, sizeof key, "env:%s", *name);
        if (getenv(*name))
            sink(key, getenv(*name));
    }
}

/* Every value that a key has had, since two folders or two runtimes can each give one. */
static void add_version(fact_sink *sink, const char *key, const char *version)
{
    static struct hash_table seen, lists;
    uint64_t key_hash = hash_bytes(key, strlen(key), 0);
    uint64_t pair_hash = hash_bytes(version, strlen(version), key_hash);
    if (hash_get(&seen, pair_hash))
        return;
    hash_put(&seen, pair_hash, 1);
    char *earlier = (char *)hash_get(&lists, key_hash);
    struct buffer list = {0};
    buffer_printf(&list, "%s%s%s", earlier ? earlier : "", earlier ? " and " : "", version);
    hash_put(&lists, key_hash, (uintptr_t)buffer_string(&list));
    free(earlier);
    sink(key, buffer_string(&list));
}

/* NAME-VERSION.dist-info, or NAME-VERSION[-pyX.Y].egg-info. NAME has no dash of its own. */
static void add_package(fact_sink *sink, char *entry)
{
    if (!ends_with(entry, ".dist-info") && !ends_with(entry, ".egg-info"))
        return;
    *strrchr(entry, '.') = '\0';
    char *version = strchr(entry, '-'), key[sizeof "package:" + 256];
    if (!version || *entry == '~') /* which is what pip leaves of an interrupted upgrade */
        return;
    *version++ = '\0';
    version[strcspn(version, "-")] = '\0';
    for (char *at = entry; *at; at++)
        *at = *at == '_' || *at == '.' ? '-' : *at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at;
    snprintf(key, sizeof key, "package:%s", entry);
    add_version(sink, key, version);
}

static void add_packages(fact_sink *sink, const char *folder)
{
    static struct hash_table visited;
    uint64_t hash = hash_bytes(folder, strlen(folder), 0);
    if (hash_get(&visited, hash))
        return;
    hash_put(&visited, hash, 1);
    DIR *entries = opendir(folder);
    if (!entries)
        return;
    for (struct dirent *entry; (entry = readdir(entries));)
        add_package(sink, entry->d_name);
    closedir(entries);
}

static void add_mapped_file(fact_sink *sink, char *path)
{
    for (size_t i = 0; i < COUNT_OF(versioned_files); i++) {
        const char *leaf = path_leaf(path), *file = versioned_files[i].file;
        if (starts_with(leaf, file) && strcmp(leaf + strlen(file), "1") != 0)
            add_version(sink, versioned_files[i].key, leaf + strlen(file));
    }
    for (size_t i = 0; i < COUNT_OF(package_folders); i++) {
        char *folder = strstr(path, package_folders[i]);
        if (folder) {
            folder[strlen(package_folders[i])] = '\0';
            add_packages(sink, path);
        }
    }
}

/* The loader's own list would need its lock, which a failing thread may hold. */
void software_describe_versions(fact_sink *sink)
{
    struct buffer maps = {0};
    proc_file_read((uint64_t)getpid(), "maps", &maps);
    char *rest = (char *)buffer_string(&maps);
    for (char *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, " r-xp ") && strchr(line, '/'))
            add_mapped_file(sink, strchr(line, '/'));
    vec_free(&maps);
}
