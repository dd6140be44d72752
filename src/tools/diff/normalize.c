/* Removes from two traces' stacks what only one of them could have recorded, so that the same code
 * gets the same name in both. */
#include "tools/diff/process.h"

#include "base/hash.h"

/* Before Python 3.12 a comprehension has a frame of its own. It takes its function's name. */
static void inline_comprehensions(struct catalog *catalog, const struct stack *stack)
{
    const struct frame *outer = NULL;
    for (size_t i = stack->count; i-- > stack->native_count;) {
        uint32_t id = stack->links[i] / 2;
        const struct frame *frame = catalog_frame(catalog, id);
        if (frame && outer && is_among(frame->function, "<listcomp> <dictcomp> <setcomp>"))
            catalog_rename_frame(catalog, id, outer->function, outer->qualified);
        outer = frame;
    }
}

/* Python has had them since 3.11. */
static bool has_qualified_names(const struct catalog *catalog)
{
    vec_each (frame, &catalog->frames)
        if (frame->file && *frame->qualified)
            return true;
    return false;
}

/* A package that was the user's own in one run is so in both. */
static void share_own_code(struct catalog *catalog, const struct catalog *other)
{
    CLEANUP(hash_clear) struct hash_table files = {0};
    vec_each (frame, &other->frames)
        if (frame->is_own)
            hash_put(&files, hash_text(0, frame_short_file(frame)), true);
    vec_each (frame, &catalog->frames)
        if (frame->python && hash_get(&files, hash_text(0, frame_short_file(frame))))
            catalog_own_frame(catalog, (uint32_t)(frame - catalog->frames.items));
}

static void normalize(struct catalog *catalog, const struct trace *other)
{
    if (!other->model.coverage.saw_python)
        catalog_drop_frames(catalog, true);
    if (!other->model.coverage.saw_native)
        catalog_drop_frames(catalog, false);
    vec_each (stack, &catalog->stacks)
        if (stack->links)
            inline_comprehensions(catalog, stack);
    share_own_code(catalog, &other->catalog);
    if (has_qualified_names(&other->catalog))
        return;
    vec_each (frame, &catalog->frames)
        if (frame->file && *frame->qualified)
            catalog_rename_frame(catalog, (uint32_t)(frame - catalog->frames.items),
                                 frame->function, "");
}

void stacks_normalize(struct trace traces[SIDES])
{
    for (enum side side = BEFORE; side < SIDES; side++)
        normalize(&traces[side].catalog, &traces[other_side(side)]);
}
