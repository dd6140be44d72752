#include "recorder/python/threads.h"

#include "recorder/loader/peek.h"
#include "recorder/python/text.h"

/* NOLINTNEXTLINE(bugprone-reserved-identifier): glibc's, for where the main thread's stack ends */
extern void *__libc_stack_end;

#define LARGEST_LINE_TABLE (4 * MIB)
#define LARGEST_THREAD_STATE KIB
#define MEMBER(type, object, offset) (*(type *)((char *)(object) + (offset)))

/* Both have room for the members that any layout reads. */
struct copied_frame {
    uint64_t code[32], frame[16];
    struct python_place place;
    uintptr_t bytecode_copies[2];
};

/* Frames are read again for each thread. Workers mostly run the same code, so that is kept. */
static struct peek_cache frames_read, code_read;

void python_forget_code(void)
{
    peek_cache_clear(&code_read);
}

bool python_is_found(void)
{
    const struct interpreter *python = python_interpreter();
    return python && python->main_interpreter && python->first_thread && !python->is_finalizing();
}

bool python_knows_this_thread(void)
{
    return python_is_found() && python_interpreter()->thread_state();
}

size_t python_other_threads(const void **threads, size_t capacity)
{
    const struct interpreter *python = python_interpreter();
    const void *main = python_is_found() ? python->main_interpreter() : NULL;
    if (!main)
        return 0;
    const void *own = python->thread_state();
    size_t count = 0;
    for (const void *thread = python->first_thread(main); thread && count <= capacity;
         thread = peek_pointer(thread, THREAD_NEXT)) {
        if (thread != own && count++ < capacity)
            threads[count - 1] = thread;
    }
    return count;
}

static void *allocate(struct python_copy *copy, size_t size)
{
    void **slot = vec_push(&copy->objects);
    *slot = NULL; /* in case memory runs out */
    return *slot = memory_zeroed(size);
}

void python_copy_free(struct python_copy *copy)
{
    vec_each (object, &copy->objects)
        free(*object);
    vec_free(&copy->objects);
}

/* Replaces a pointer in a copied code object with one to a copy of what it points at. */
static bool copy_member(struct python_copy *copy, void *code, int member)
{
    const struct python_layout *layout = &python_interpreter()->layout;
    const char *original = FIELD(char *, code, member);
    bool is_bytes = member == layout->line_table;
    uint64_t head[16];
    size_t head_size = (size_t)(is_bytes ? layout->header + BYTES_DATA : layout->ascii_data);
    if (!peek_cached(&code_read, head, original, head_size))
        return false;
    size_t length = FIELD(size_t, head, layout->header + OBJECT_LENGTH);
    size_t size = is_bytes ? head_size + length : python_cut_string(layout, head);
    if (size < head_size || size > LARGEST_LINE_TABLE)
        return false;
    char *object = MEMBER(char *, code, member) = allocate(copy, size);
    memcpy(object, head, head_size);
    return peek_cached(&code_read, object + head_size, original + head_size, size - head_size);
}

/* The frame's instruction becomes the one at the same distance from the copy of its code. */
static void move_instruction(struct copied_frame *node, const char *code)
{
    const struct python_layout *layout = &python_interpreter()->layout;
    const char *start = code + layout->code_size;
    uintptr_t copied_start = (uintptr_t)node->code + layout->code_size;
    if (layout->bytecode_copy != ABSENT) {
        int32_t *index = &MEMBER(int32_t, node->frame, layout->bytecode_copy);
        start = peek_pointer(FIELD(void *, node->code, layout->bytecode_copies),
                             BYTECODE_COPIES_ENTRIES + *index * (ptrdiff_t)sizeof(void *));
        *index = 0;
        node->bytecode_copies[BYTECODE_COPIES_ENTRIES / sizeof(void *)] = copied_start;
        MEMBER(void *, node->code, layout->bytecode_copies) = node->bytecode_copies;
    }
    MEMBER(uintptr_t, node->frame, layout->instruction) += copied_start - (uintptr_t)start;
}

static bool copy_code(struct python_copy *copy, struct copied_frame *node)
{
    const struct interpreter *python = python_interpreter();
    const struct python_layout *layout = &python->layout;
    const char *code = (char *)(FIELD(uintptr_t, node->frame, layout->code) & ~CODE_TAG_BITS);
    if (!peek_cached(&code_read, node->code, code, (size_t)layout->code_size) ||
        FIELD(void *, node->code, layout->header + OBJECT_TYPE) != python->code_type)
        return false;
    MEMBER(void *, node->frame, layout->code) = node->code;
    if (!layout->instruction_bytes)
        move_instruction(node, code);
    const int members[] = {layout->file, layout->name, layout->qualified_name, layout->line_table};
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (members[i] != ABSENT && !copy_member(copy, node->code, members[i]))
            return false;
    return true;
}

static size_t frame_size(const struct python_layout *layout)
{
    size_t size = (size_t)layout->instruction + sizeof(void *);
    return layout->owner == ABSENT ? size : max_u64(size, (size_t)layout->owner + 1);
}

bool python_copy_thread(struct python_copy *copy, const void *thread)
{
    const struct python_layout *layout = &python_interpreter()->layout;
    const char *frame = peek_pointer(thread, layout->top_frame);
    bool is_running_code = false;
    copy->native_top = NULL;
    if (frame && layout->cframe_frame != ABSENT) {
        /* An idle thread's cframe is part of its state. Any other is on its native stack, where a
         * call that returns meanwhile leaves words that can pass for having no frames. */
        is_running_code = (uintptr_t)frame - (uintptr_t)thread >= LARGEST_THREAD_STATE;
        copy->native_top = frame;
        frame = peek_pointer(frame, layout->cframe_frame);
    }
    peek_cache_clear(&frames_read);
    void *first = NULL, **link = &first;
    for (size_t count = 0; frame; count++) {
        struct copied_frame *node = allocate(copy, sizeof *node);
        *link = node->frame;
        if (count == PYTHON_FRAMES ||
            !peek_cached(&frames_read, node->frame, frame, frame_size(layout)))
            return false;
        node->place = (struct python_place){frame + layout->instruction,
                                            FIELD(uint32_t, node->frame, layout->instruction)};
        /* The interpreter keeps a frame on the native stack for each call into it. */
        if (layout->owner != ABSENT &&
            FIELD(uint8_t, node->frame, layout->owner) >= OWNED_BY_NATIVE_CALLER)
            copy->native_top = copy->native_top ? copy->native_top : frame;
        else if (!copy_code(copy, node))
            return false;
        link = &MEMBER(void *, node->frame, layout->back);
        frame = *link;
    }
    /* Before 3.11 nothing points into the native stack. The last of the list is the main thread. */
    if (!copy->native_top && !peek_pointer(thread, THREAD_NEXT))
        copy->native_top = __libc_stack_end;
    python_walk_from(&copy->stack, first);
    return copy->stack.count || !is_running_code;
}

struct python_place python_place_of(const struct python_frame *frame)
{
    return ((const struct copied_frame *)frame->code)->place;
}

bool python_is_still_at(struct python_place place)
{
    uint32_t value;
    return peek(&value, place.address, sizeof value) && value == place.value;
}
