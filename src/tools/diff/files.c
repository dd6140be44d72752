/* Two runs may have their code in different folders. Files with equal paths are paired first, where
 * a package's path starts at the package. Any others must share a name. Each pair of the user's
 * files shows that a folder has moved, and another file of the old folder then pairs only with the
 * one at the same place in the new folder. */
#include "tools/diff/files.h"

#include "base/packages.h"

#include <ctype.h>

enum { WHEEL_HASH_DIGITS = 8 };

/* These keep the work in proportion to the number of files. */
enum { MOST_OF_ONE_NAME = 64, MOST_MOVES = 256 };

/* Two files that may be the same one. Once accepted, it also stands for their folder's move. */
struct candidate {
    struct file *files[SIDES];
    size_t roots[SIDES]; /* the length of each path before the end that they share */
    size_t depth;        /* the folders in both roots */
};

typedef VEC(struct candidate) candidate_list;

void append_binary_stem(struct buffer *out, const char *name)
{
    const char *end = strstr(name, ".so");
    const char *tag = strstr(name, ".cpython-");
    size_t length = tag ? (size_t)(tag - name) : end ? (size_t)(end - name) : strlen(name);
    const char *dash = memchr(name, '-', length);
    if (end && dash && strspn(dash + 1, "0123456789abcdef") == WHEEL_HASH_DIGITS)
        length = (size_t)(dash - name);
    buffer_append(out, name, length);
    buffer_printf(out, "%s", end ? ".so" : "");
}

/* Without "." and "..", which sys.path leaves in. */
static void append_folder(struct buffer *out, const char *path)
{
    for (const char *leaf = path_leaf(path); path < leaf;) {
        size_t length = strcspn(path, "/") + 1;
        if (starts_with(path, "../") && out->count > 1) {
            for (out->count--; out->count && out->items[out->count - 1] != '/';)
                out->count--;
        } else if (!starts_with(path, "./") && (length > 1 || !out->count)) {
            buffer_append(out, path, length);
        }
        path += length;
    }
}

static struct file file_of(const struct frame *frame)
{
    struct buffer path = {0};
    const char *short_file = frame_short_file(frame);
    bool in_package = short_file != path_leaf(frame->file) || frame->origin == ORIGIN_PACKAGE;
    /* A cell's name changes with its text, and with the kernel's pid. */
    if (frame->python && path_is_notebook_cell(frame->file))
        return (struct file){.path = memory_strdup("<notebook>"), .kind = FILE_PACKAGE};
    append_folder(&path, in_package ? short_file : frame->file);
    if (frame->python)
        buffer_printf(&path, "%s", path_leaf(frame->file));
    else
        append_binary_stem(&path, path_leaf(frame->file));
    enum file_kind loose = frame->origin == ORIGIN_USER ? FILE_USER : FILE_OTHER;
    return (struct file){.path = (char *)buffer_string(&path),
                         .kind = in_package ? FILE_PACKAGE : loose};
}

static struct file *find(const struct file_list *list, const struct frame *frame)
{
    uint64_t position = hash_get(&list->positions, hash_text(0, frame->file));
    ASSERT(position);
    return &list->files.items[position - 1];
}

static void list_files(struct file_list *list, const struct catalog *catalog)
{
    CLEANUP(hash_clear) struct hash_table known = {0};
    vec_each (frame, &catalog->frames) {
        if (!frame->file || hash_get(&list->positions, hash_text(0, frame->file)))
            continue;
        struct file file = file_of(frame);
        uint64_t key = hash_text(file.kind, file.path);
        if (hash_get(&known, key)) {
            free(file.path);
        } else {
            *vec_push(&list->files) = file;
            hash_put(&known, key, list->files.count);
        }
        hash_put(&list->positions, hash_text(0, frame->file), hash_get(&known, key));
    }
}

static uint64_t name_key(const struct file *file)
{
    return hash_text(file->kind, path_leaf(file->path));
}

static void group_by_name(struct file_pairs *pairs)
{
    struct hash_table counts[SIDES] = {0}, positions = {0};
    for (enum side side = BEFORE; side < SIDES; side++)
        vec_each (file, &pairs->sides[side].files)
            hash_put(&counts[side], name_key(file), hash_get(&counts[side], name_key(file)) + 1);
    for (enum side side = BEFORE; side < SIDES; side++) {
        vec_each (file, &pairs->sides[side].files) {
            file->pairs_by_path = file->kind == FILE_PACKAGE ||
                                  hash_get(&counts[BEFORE], name_key(file)) > MOST_OF_ONE_NAME ||
                                  hash_get(&counts[AFTER], name_key(file)) > MOST_OF_ONE_NAME;
            uint64_t key = file->pairs_by_path ? hash_text(file->kind, file->path) : name_key(file);
            if (!hash_get(&positions, key)) {
                *vec_push(&pairs->groups) = memory_zeroed(sizeof(struct name_group));
                hash_put(&positions, key, pairs->groups.count);
            }
            struct name_group *group = pairs->groups.items[hash_get(&positions, key) - 1];
            *vec_push(&group->files[side]) = file;
            file->group = group;
        }
    }
    hash_clear(&positions);
    hash_clear(&counts[BEFORE]);
    hash_clear(&counts[AFTER]);
}

/* `script` is a file's name, or a module's as -m takes it. */
static bool is_script(const char *file, const char *script)
{
    const char *leaf = path_leaf(file), *dot = strrchr(script, '.');
    const char *module = dot ? dot + 1 : script;
    return !strcmp(leaf, script) || !strcmp(leaf, "__main__.py") ||
           (starts_with(leaf, module) && !strcmp(leaf + strlen(module), ".py"));
}

static void find_main(struct file_list *list, const struct catalog *catalog)
{
    const char *script = catalog_note(catalog, "script");
    const char *program = catalog_note(catalog, "program");
    vec_each (frame, &catalog->frames)
        if (program && frame->file && !frame->python && !strcmp(path_leaf(frame->file), program))
            find(list, frame)->is_main = true;
    vec_each (stack, &catalog->stacks) {
        for (size_t i = script && stack->links ? stack->count : 0; i-- > stack->native_count;) {
            const struct frame *frame = stack_frame(catalog, stack, i);
            if (frame && frame->origin == ORIGIN_USER && is_script(frame->file, script)) {
                find(list, frame)->is_main = true;
                return;
            }
        }
    }
}

static size_t count_folders(const char *path, size_t length)
{
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += path[i] == '/';
    return count;
}

static size_t previous_folder(const char *path, size_t start)
{
    for (start--; start && path[start - 1] != '/';)
        start--;
    return start;
}

static struct candidate candidate_of(struct file *before, struct file *after)
{
    const char *a = before->path, *b = after->path;
    size_t i = (size_t)(path_leaf(a) - a), j = (size_t)(path_leaf(b) - b);
    while (i && j) {
        size_t next_i = previous_folder(a, i), next_j = previous_folder(b, j);
        if (i - next_i != j - next_j || memcmp(a + next_i, b + next_j, i - next_i) != 0)
            break;
        i = next_i;
        j = next_j;
    }
    return (struct candidate){{before, after}, {i, j}, count_folders(a, i) + count_folders(b, j)};
}

static bool are_mains(const struct file *before, const struct file *after)
{
    return before->is_main && after->is_main;
}

static struct file *main_of(const struct file_list *list, enum file_kind kind)
{
    vec_each (file, &list->files)
        if (file->is_main && file->kind == kind)
            return file;
    return NULL;
}

static candidate_list list_candidates(const struct file_pairs *pairs)
{
    static const enum file_kind may_be_renamed[] = {FILE_USER, FILE_OTHER};
    candidate_list candidates = {0};
    vec_each (before, &pairs->sides[BEFORE].files)
        vec_each (after, &before->group->files[AFTER])
            *vec_push(&candidates) = candidate_of(before, *after);
    for (size_t i = 0; i < COUNT_OF(may_be_renamed); i++) {
        struct file *before = main_of(&pairs->sides[BEFORE], may_be_renamed[i]);
        struct file *after = main_of(&pairs->sides[AFTER], may_be_renamed[i]);
        if (before && after && before->group != after->group)
            *vec_push(&candidates) = candidate_of(before, after);
    }
    return candidates;
}

/* Equal paths, then the two mains, then the pairs with the least left over. */
static size_t precedence(const struct candidate *candidate)
{
    const struct file *before = candidate->files[BEFORE], *after = candidate->files[AFTER];
    if (!strcmp(before->path, after->path))
        return 0;
    return are_mains(before, after) ? 1 : 2 + candidate->depth;
}

static int by_precedence(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    int order = compare_u64(precedence(a), precedence(b));
    for (enum side side = BEFORE; side < SIDES; side++)
        order = order ? order : strcmp(a->files[side]->path, b->files[side]->path);
    return order;
}

static bool is_open(const struct candidate *candidate)
{
    return !candidate->files[BEFORE]->partner && !candidate->files[AFTER]->partner;
}

static bool has_rival(const struct candidate *candidate)
{
    for (enum side side = BEFORE; side < SIDES; side++) {
        struct file *own = candidate->files[side], *other = candidate->files[other_side(side)];
        vec_each (rival, &own->group->files[side])
            if (*rival != own && !(*rival)->partner &&
                candidate_of(*rival, other).depth == candidate->depth)
                return true;
    }
    return false;
}

/* The file's path inside that side's root of `move`, or NULL. */
static const char *inside(const struct candidate *move, enum side side, const struct file *file)
{
    size_t root = move->roots[side];
    return strncmp(file->path, move->files[side]->path, root) ? NULL : file->path + root;
}

struct pairing {
    candidate_list moves;
    bool has_user_pair;
    bool lacks_folders; /* one side is a bundle, which has made up names for them */
};

static bool has_folder_aliases(const struct file_list *list)
{
    vec_each (file, &list->files)
        if (starts_with(file->path, FOLDER_ALIAS) &&
            isdigit((unsigned char)file->path[strlen(FOLDER_ALIAS)]))
            return true;
    return false;
}

/* Whether both sides have as many files of this name, and first met these two at the same position
 * among them. */
static bool are_met_in_same_order(const struct candidate *candidate)
{
    const struct name_group *group = candidate->files[BEFORE]->group;
    size_t earlier[SIDES] = {0};
    for (enum side side = BEFORE; side < SIDES; side++)
        vec_each (file, &group->files[side])
            earlier[side] += *file < candidate->files[side];
    return group->files[BEFORE].count == group->files[AFTER].count &&
           earlier[BEFORE] == earlier[AFTER];
}

static bool follows(const struct candidate *move, const struct candidate *candidate)
{
    const char *old = inside(move, BEFORE, candidate->files[BEFORE]);
    const char *new = inside(move, AFTER, candidate->files[AFTER]);
    return old && new && !strcmp(old, new);
}

static bool is_convincing(const struct pairing *pairing, const struct candidate *candidate)
{
    const struct file *before = candidate->files[BEFORE], *after = candidate->files[AFTER];
    if (before->kind == FILE_USER && pairing->lacks_folders)
        return are_mains(before, after) ||
               (!before->pairs_by_path && are_met_in_same_order(candidate));
    if (precedence(candidate) < 2)
        return true;
    if (before->kind != FILE_USER)
        return !has_rival(candidate);
    bool is_contradicted = false;
    vec_each (move, &pairing->moves) {
        if (follows(move, candidate))
            return true;
        is_contradicted |= inside(move, BEFORE, before) && inside(move, AFTER, after);
    }
    /* A name alone is enough only while nothing says where the user's files are. */
    bool shares_folder = strchr(before->path + candidate->roots[BEFORE], '/');
    return !is_contradicted && (shares_folder || !pairing->has_user_pair) && !has_rival(candidate);
}

static void accept_pair(struct pairing *pairing, const struct candidate *candidate)
{
    struct file *before = candidate->files[BEFORE], *after = candidate->files[AFTER];
    before->partner = after;
    after->partner = before;
    /* Before Python 3.9 a script's path may be relative, which tells nothing of its folder. */
    if (before->kind != FILE_USER || *before->path != '/' || *after->path != '/')
        return;
    pairing->has_user_pair = true;
    vec_each (move, &pairing->moves)
        if (follows(move, candidate))
            return;
    if (candidate->depth && pairing->moves.count < MOST_MOVES)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no items means no capacity */
        *vec_push(&pairing->moves) = *candidate;
}

void files_pair(struct file_pairs *pairs, const struct catalog *const catalogs[SIDES])
{
    struct pairing pairing = {0};
    *pairs = (struct file_pairs){0};
    for (enum side side = BEFORE; side < SIDES; side++) {
        list_files(&pairs->sides[side], catalogs[side]);
        find_main(&pairs->sides[side], catalogs[side]);
        pairing.lacks_folders |= has_folder_aliases(&pairs->sides[side]);
    }
    group_by_name(pairs);
    AUTO_FREE candidate_list candidates = list_candidates(pairs);
    vec_sort(&candidates, by_precedence);
    /* Twice, since a move may come to light only after a file that follows it. */
    for (int round = 0; round < 2; round++)
        vec_each (candidate, &candidates)
            if (is_open(candidate) && is_convincing(&pairing, candidate))
                accept_pair(&pairing, candidate);
    vec_free(&pairing.moves);
}

void files_free(struct file_pairs *pairs)
{
    for (enum side side = BEFORE; side < SIDES; side++) {
        vec_each (file, &pairs->sides[side].files)
            free(file->path);
        vec_free(&pairs->sides[side].files);
        hash_clear(&pairs->sides[side].positions);
    }
    vec_each (group, &pairs->groups) {
        for (enum side side = BEFORE; side < SIDES; side++)
            vec_free(&(*group)->files[side]);
        free(*group);
    }
    vec_free(&pairs->groups);
}

uint64_t files_key(const struct file_pairs *pairs, enum side side, const struct frame *frame)
{
    const struct file *file = find(&pairs->sides[side], frame);
    return (uintptr_t)(side == AFTER && file->partner ? file->partner : file);
}

const char *files_label(const struct file_pairs *pairs, enum side side, const struct frame *frame)
{
    struct file *file = find(&pairs->sides[side], frame);
    if (file->pairs_by_path)
        return file->path;
    size_t start = (size_t)(path_leaf(file->path) - file->path);
    for (enum side among = BEFORE; among < SIDES; among++) {
        vec_each (other, &file->group->files[among]) {
            /* A pair counts once, by its file on this side. */
            if (*other == file || (among != side && (*other)->partner))
                continue;
            size_t root = candidate_of(file, *other).roots[BEFORE];
            start = min_u64(start, root ? previous_folder(file->path, root) : 0);
        }
    }
    return file->path + start;
}
