#include "core/stacks/callers.h"

/* The relevant frames outside a stack's site, innermost first. */
struct caller_path {
    uint64_t key;                  /* shared by the paths that nothing has told apart so far */
    uint32_t next, left;           /* in the finder's frames: those that are still to be compared */
    uint32_t trunk;                /* of its key, while one level of forks is sought */
    uint32_t callers[MAX_CALLERS]; /* ids, since a catalog's frames move as it grows; or 0 */
};

/* What the paths of one key have in common. */
struct trunk {
    uint32_t start, length; /* the longest of them */
    uint32_t shared;        /* how many frames come before the first fork; UINT32_MAX if none */
};

void callers_add(struct caller_finder *finder, uint32_t stack)
{
    AUTO_FREE frame_list frames = {0};
    frames_merge(&frames, finder->catalog, stack);
    size_t at;
    struct site_place place = find_place(&frames, &at);
    if (!place.frame || !place.frame->python || hash_get(&finder->positions, hash_step(0, stack)))
        return;
    struct caller_path path = {.key = place_key(place), .next = (uint32_t)finder->frames.count};
    for (const struct frame *previous = place.frame; at < frames.count; at++) {
        const struct frame *frame = frames.items[at];
        if (frame->relevance != RELEVANCE_MODEL || is_same_place(frame, previous))
            continue;
        *vec_push(&finder->frames) = (uint32_t)(frame - finder->catalog->frames.items);
        path.left++;
        previous = frame;
    }
    *vec_push(&finder->paths) = path;
    hash_put(&finder->positions, hash_step(0, stack), finder->paths.count);
}

static const struct frame *frame_at(const struct caller_finder *finder, uint32_t at)
{
    return &finder->catalog->frames.items[finder->frames.items[at]];
}

/* A path that only ends sooner does not fork: its stack may have been cut short. */
static void join(const struct caller_finder *finder, struct trunk *trunk,
                 const struct caller_path *path)
{
    for (uint32_t i = 0; i < trunk->shared && i < trunk->length && i < path->left; i++)
        if (!is_same_place(frame_at(finder, trunk->start + i), frame_at(finder, path->next + i)))
            trunk->shared = i;
    if (path->left > trunk->length)
        *trunk = (struct trunk){path->next, path->left, trunk->shared};
}

static void find_forks(struct caller_finder *finder, size_t level)
{
    AUTO_FREE VEC(struct trunk) trunks = {0};
    CLEANUP(hash_clear) struct hash_table positions = {0};
    vec_each (path, &finder->paths) {
        uint64_t position = hash_get(&positions, path->key);
        if (!position || position > trunks.count) {
            *vec_push(&trunks) = (struct trunk){.shared = UINT32_MAX};
            hash_put(&positions, path->key, position = trunks.count);
        }
        path->trunk = (uint32_t)position - 1;
        join(finder, &trunks.items[path->trunk], path);
    }
    vec_each (path, &finder->paths) {
        uint32_t shared = vec_reach(&trunks, path->trunk)->shared;
        if (shared >= path->left) {
            path->left = 0;
            continue;
        }
        const struct frame *caller = frame_at(finder, path->next + shared);
        path->callers[level] = finder->frames.items[path->next + shared];
        path->key = hash_step(hash_text(path->key, caller->file), caller->position);
        path->next += shared + 1;
        path->left -= shared + 1;
    }
}

void callers_settle(struct caller_finder *finder)
{
    for (size_t level = 0; level < MAX_CALLERS; level++)
        find_forks(finder, level);
    vec_free(&finder->frames);
}

struct callers callers_of(const struct caller_finder *finder, uint32_t stack)
{
    uint64_t position = hash_get(&finder->positions, hash_step(0, stack));
    struct callers callers = {0};
    for (size_t i = 0; position && i < MAX_CALLERS; i++)
        callers.frames[i] =
            catalog_frame(finder->catalog, finder->paths.items[position - 1].callers[i]);
    return callers;
}

void callers_free(struct caller_finder *finder)
{
    vec_free(&finder->paths);
    vec_free(&finder->frames);
    hash_clear(&finder->positions);
}

void text_callers(struct text *out, struct callers callers)
{
    for (size_t i = 0; i < MAX_CALLERS && callers.frames[i]; i++) {
        text_add(out, i ? ", from " : ", called from ");
        text_python_place(out, callers.frames[i], 0);
    }
}
