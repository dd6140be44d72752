#include "recorder/python/stack.h"

#include "base/hash.h"
#include "recorder/loader/libraries.h"
#include "recorder/loader/loader.h"
#include "recorder/python/freed_code.h"
#include "recorder/python/text.h"

#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

HOT_DATA static struct interpreter *_Atomic interpreter;

static void *exported(const char *name)
{
    return libraries_global_symbol(name);
}

static bool inspect(struct interpreter *python, const char *version)
{
    struct python_build build = {version, exported("_PyRuntime"), exported("PyCode_Type"),
                                 exported("PyType_Type")};
    /* With Py_STACKREF_DEBUG a frame holds an index where its code object should be. */
    if (!python_layout_find(&python->layout, &build) || exported("_Py_stackref_get_object"))
        return false;
    python->runtime = build.runtime;
    python->code_type = build.code_type;
    python->cell_type = exported("PyCell_Type");
    python->thread_state = exported("PyGILState_GetThisThreadState");
    python->main_interpreter = exported("PyInterpreterState_Main");
    python->first_thread = exported("PyInterpreterState_ThreadHead");
    python->is_finalizing =
        exported(python->layout.minor >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing");
    return python->thread_state && python->is_finalizing;
}

enum python_support python_find(char *version, size_t capacity)
{
    const char *(*get_version)(void) = exported("Py_GetVersion");
    if (!get_version)
        return PYTHON_ABSENT;
    loader_keep(get_version);
    const char *text = get_version();
    snprintf(version, capacity, "%.*s", (int)strcspn(text, " "), text);
    struct interpreter *found = malloc(sizeof *found), *none = NULL;
    if (!found || !inspect(found, version) ||
        !atomic_compare_exchange_strong(&interpreter, &none, found))
        free(found);
    else if (found->layout.code_version == ABSENT)
        freed_code_start(&found->layout, found->code_type, get_version);
    return interpreter ? PYTHON_READY : PYTHON_UNSUPPORTED;
}

const struct interpreter *python_interpreter(void)
{
    return interpreter;
}

/* Finalization frees the states of all threads but the one that runs it. */
static bool own_state_is_gone(const struct interpreter *python)
{
    return python->is_finalizing() && syscall(SYS_gettid) != getpid();
}

struct thread_view {
    const void *interpreter, *frame;
};

/* All NULL on a thread that Python does not know. */
static struct thread_view view_own_thread(const struct interpreter *python)
{
    const void *thread = python && !own_state_is_gone(python) ? python->thread_state() : NULL;
    if (!thread)
        return (struct thread_view){0};
    struct thread_view view = {FIELD(void *, thread, THREAD_INTERPRETER),
                               FIELD(void *, thread, python->layout.top_frame)};
    if (own_state_is_gone(python)) /* it went between the check and the reads */
        return (struct thread_view){0};
    if (view.frame && python->layout.cframe_frame != ABSENT)
        view.frame = FIELD(void *, view.frame, python->layout.cframe_frame);
    return view;
}

const void *python_own_frame(void)
{
    return view_own_thread(interpreter).frame;
}

/* The hashes of the objects met in one walk. All are alive, so here an address does identify. */
struct hash_memo {
    uint32_t filled; /* a bit for each slot */
    const void *objects[32];
    uint64_t hashes[32];
};

static inline uint64_t hash_member(const struct python_layout *layout, struct hash_memo *memo,
                                   const void *code, int member)
{
    const void *object = FIELD(void *, code, member);
    uint64_t pythons_own = FIELD(uint64_t, object, layout->header + OBJECT_HASH);
    if (pythons_own != UINT64_MAX) /* it ignores a string's width, which the length then tells */
        return pythons_own + FIELD(uint64_t, object, layout->header + OBJECT_LENGTH);
    size_t slot = hash_step(0, (uintptr_t)object) % COUNT_OF(memo->objects);
    if (!(memo->filled >> slot & 1) || memo->objects[slot] != object) {
        memo->filled |= 1u << slot;
        memo->objects[slot] = object;
        memo->hashes[slot] = member == layout->line_table ? python_hash_bytes(layout, object)
                                                          : python_hash_string(layout, object);
    }
    return memo->hashes[slot];
}

/* A freed code object's address is soon reused, so the address alone identifies nothing. */
static uint64_t hash_code_content(const struct python_layout *layout, struct hash_memo *memo,
                                  const void *code)
{
    uint64_t hash = hash_step(FIELD(uint32_t, code, layout->first_line),
                              hash_member(layout, memo, code, layout->file));
    hash = hash_step(hash, hash_member(layout, memo, code, layout->name));
    if (layout->qualified_name != ABSENT)
        hash = hash_step(hash, hash_member(layout, memo, code, layout->qualified_name));
    return hash_step(hash, hash_member(layout, memo, code, layout->line_table));
}

/* From 3.14, each thread of a free-threaded build runs its own copy of the bytecode. */
static uintptr_t copy_of_bytecode(const struct python_layout *layout, const void *code, int index)
{
    uintptr_t *_Atomic const *copies = &FIELD(uintptr_t * _Atomic, code, layout->bytecode_copies);
    const uintptr_t *array;
    uintptr_t start;
    do { /* another thread may replace the array with a longer one, and free this */
        array = *copies;
        start = FIELD(_Atomic uintptr_t, array + index, BYTECODE_COPIES_ENTRIES);
    } while (array != *copies);
    return start;
}

/* `numbered` is a constant for each copy of the loop: true from 3.12, where code objects have a
 * version, and none of the older frames' members need be looked for. */
#define SPECIALIZED static inline __attribute__((always_inline))

SPECIALIZED int64_t instruction_offset(const struct python_layout *layout, bool numbered,
                                       const void *frame, const void *code)
{
    if (!numbered && layout->instruction_bytes)
        return (int64_t)FIELD(int32_t, frame, layout->instruction) * layout->instruction_bytes;
    uintptr_t start = (uintptr_t)code + layout->code_size;
    if (__builtin_expect(layout->bytecode_copy != ABSENT, 0))
        start = copy_of_bytecode(layout, code, FIELD(int32_t, frame, layout->bytecode_copy));
    return (int64_t)(FIELD(uintptr_t, frame, layout->instruction) - start);
}

/* Tracebacks leave out frames that are still being set up, and the interpreter's trampolines. */
SPECIALIZED bool has_started(const struct python_layout *layout, bool numbered, const void *code,
                             int64_t offset, int owner)
{
    return (!numbered && layout->first_traceable == ABSENT) ||
           offset >= 2 * (int64_t)FIELD(int32_t, code, layout->first_traceable) ||
           owner == OWNED_BY_GENERATOR;
}

static void read_older_members(struct python_frame *out, const struct python_layout *layout,
                               const void *frame)
{
    out->entry = layout->is_entry == ABSENT || FIELD(bool, frame, layout->is_entry);
    /* Up to 3.9, a frame under sys.settrace is at the last line that its tracer was told of. */
    if (layout->tracer != ABSENT && FIELD(void *, frame, layout->tracer))
        out->line = FIELD(int32_t, frame, layout->instruction + TRACED_LINE);
}

SPECIALIZED uint64_t walk(struct python_stack *stack, const struct interpreter *python,
                          bool numbered, const void *frame, uint64_t hash)
{
    const struct python_layout layout = python->layout; /* a copy, which no store can change */
    const void *code_type = python->code_type;
    struct python_frame *out = stack->frames;
    struct hash_memo memo;
    memo.filled = 0;
    for (; frame; frame = FIELD(void *, frame, layout.back)) {
        int owner = numbered || layout.owner != ABSENT ? FIELD(uint8_t, frame, layout.owner) : 0;
        if (owner >= OWNED_BY_NATIVE_CALLER) {
            if (out > stack->frames)
                out[-1].entry = true;
            hash++;
            continue;
        }
        const void *code = (void *)(FIELD(uintptr_t, frame, layout.code) & ~CODE_TAG_BITS);
        if (out == stack->frames + PYTHON_FRAMES || !code ||
            FIELD(void *, code, layout.header + OBJECT_TYPE) != code_type)
            break;
        int64_t offset = instruction_offset(&layout, numbered, frame, code);
        if (!has_started(&layout, numbered, code, offset, owner))
            continue;
        *out = (struct python_frame){.code = code, .offset = (int32_t)offset};
        uint64_t version = numbered ? FIELD(uint32_t, code, layout.code_version) : 0, identity;
        if (!numbered)
            read_older_members(out, &layout, frame);
        if (__builtin_expect(version != 0, 1)) /* it is 0 once the counter has run out */
            identity = (uintptr_t)code * 0x9e3779b97f4a7c15 + (version << 32);
        else
            identity = hash_code_content(&python->layout, &memo, code) +
                       ((uint64_t)out->line << 32) + out->entry;
        hash = hash_step(hash, identity + (uint32_t)offset);
        out++;
    }
    stack->count = (size_t)(out - stack->frames);
    stack->truncated = frame;
    return stack->truncated ? ~hash : hash;
}

HOT NOINLINE uint64_t python_walk(struct python_stack *stack)
{
    const struct interpreter *python = interpreter;
    struct thread_view thread = view_own_thread(python);
    stack->count = 0;
    stack->truncated = false;
    if (!thread.frame)
        return 0;
    if (python->layout.code_version == ABSENT)
        return walk(stack, python, false, thread.frame, 0);
    /* From 3.13 each subinterpreter's version numbers start again. */
    int id = python->layout.interpreter_id;
    uint64_t seed = id == ABSENT ? 0 : hash_step(0, FIELD(uint64_t, thread.interpreter, id));
    return walk(stack, python, true, thread.frame, seed);
}

void python_walk_from(struct python_stack *stack, const void *frame)
{
    const struct interpreter *python = interpreter;
    if (python->layout.code_version == ABSENT)
        walk(stack, python, false, frame, 0);
    else
        walk(stack, python, true, frame, 0);
}

/* Two hashes that take turns, so that no frame waits for the last one's multiplication. */
struct frame_hashes {
    uint64_t next, other;
};

static inline void hash_frame(struct frame_hashes *hashes, uint64_t word)
{
    *hashes = (struct frame_hashes){hashes->other, hash_step(hashes->next, word)};
}

static inline uint64_t combine(struct frame_hashes hashes)
{
    return hash_step(hash_step(0, hashes.next), hashes.other);
}

/* From 3.11 callers lie just below, where the processor's own prefetching does not look. */
static inline void prefetch_callers(const void *frame)
{
    enum { CALLERS_AHEAD = 512 };
    __builtin_prefetch((const void *)((uintptr_t)frame - CALLERS_AHEAD));
}

/* An instruction's address and its code object's version stand for all that a walk reads. */
static uint64_t fingerprint_numbered(struct python_stack *scratch,
                                     const struct python_layout *layout, struct thread_view thread)
{
    const size_t back = layout->back, owner = layout->owner, code_at = layout->code;
    const size_t instruction = layout->instruction, version_at = layout->code_version;
    const int id = layout->interpreter_id;
    struct frame_hashes hashes = {
        id == ABSENT ? 0 : hash_step(0, FIELD(uint64_t, thread.interpreter, id)), 0};
    for (const void *frame = thread.frame; frame; frame = FIELD(void *, frame, back)) {
        prefetch_callers(frame);
        if (FIELD(uint8_t, frame, owner) >= OWNED_BY_NATIVE_CALLER) {
            hashes.next++;
            continue;
        }
        const void *code = (void *)(FIELD(uintptr_t, frame, code_at) & ~CODE_TAG_BITS);
        uint64_t version = code ? FIELD(uint32_t, code, version_at) : 0;
        if (!version)
            return python_walk(scratch);
        hash_frame(&hashes, FIELD(uintptr_t, frame, instruction) ^ version << 32);
    }
    return combine(hashes);
}

/* What walks have returned, by a hash of the frames' addresses and of the count of freed code. That
 * hash is no fingerprint itself, or freeing any watched code would have every stack unwound anew.
 */
enum { WALK_SETS = 1 << 10, WALKS_IN_SET = 4 };

static _Alignas(64) struct past_walk {
    _Atomic uint64_t result, check; /* the second is key ^ result, so a torn pair matches nothing */
} past_walks[WALK_SETS][WALKS_IN_SET];

NOINLINE static uint64_t walk_and_remember(struct python_stack *scratch, const void *frame,
                                           uint64_t key)
{
    static _Atomic unsigned turn;
    const struct python_layout *layout = &interpreter->layout;
    for (; frame; frame = FIELD(void *, frame, layout->back))
        freed_code_watch(FIELD(void *, frame, layout->code));
    uint64_t result = python_walk(scratch);
    struct past_walk *past = &past_walks[key % WALK_SETS][turn++ % WALKS_IN_SET];
    atomic_store_explicit(&past->result, result, memory_order_relaxed);
    atomic_store_explicit(&past->check, key ^ result, memory_order_relaxed);
    return result;
}

static uint64_t fingerprint_unnumbered(struct python_stack *scratch,
                                       const struct python_layout *layout, const void *top)
{
    if (!freed_code_is_counted())
        return python_walk(scratch);
    const size_t back = layout->back, instruction = layout->instruction;
    struct frame_hashes hashes = {hash_step(0, freed_code.count), 0};
    if (layout->is_entry != ABSENT) { /* 3.11, where the instruction lies within its code object */
        const size_t entry_and_owner = layout->is_entry;
        for (const void *frame = top; frame; frame = FIELD(void *, frame, back)) {
            prefetch_callers(frame);
            hash_frame(&hashes, FIELD(uintptr_t, frame, instruction) ^
                                    (uint64_t)FIELD(uint16_t, frame, entry_and_owner) << 48);
        }
    } else {
        for (const void *frame = top; frame; frame = FIELD(void *, frame, back)) {
            if (layout->tracer != ABSENT && FIELD(void *, frame, layout->tracer))
                return python_walk(scratch);
            hash_frame(&hashes, FIELD(uintptr_t, frame, layout->code));
            hash_frame(&hashes, FIELD(uint32_t, frame, instruction));
        }
    }
    uint64_t key = combine(hashes);
    for (size_t i = 0; i < WALKS_IN_SET; i++) {
        const struct past_walk *past = &past_walks[key % WALK_SETS][i];
        uint64_t result = atomic_load_explicit(&past->result, memory_order_relaxed);
        if ((atomic_load_explicit(&past->check, memory_order_relaxed) ^ result) == key)
            return result;
    }
    return walk_and_remember(scratch, top, key);
}

HOT FLATTEN uint64_t python_fingerprint(struct python_stack *scratch)
{
    const struct interpreter *python = interpreter;
    struct thread_view thread = view_own_thread(python);
    if (!thread.frame)
        return 0;
    return python->layout.code_version == ABSENT
               ? fingerprint_unnumbered(scratch, &python->layout, thread.frame)
               : fingerprint_numbered(scratch, &python->layout, thread);
}

uint32_t python_describe(const struct python_frame *frame, struct buffer *out)
{
    const struct python_layout *layout = &interpreter->layout;
    /* Unwinding came between the walk and this, and finalization may have begun to free names. */
    if (own_state_is_gone(interpreter)) {
        buffer_text(out, "<python has exited>");
        buffer_text(out, "");
        buffer_text(out, "");
        return 0;
    }
    python_append_string(out, layout, FIELD(void *, frame->code, layout->file));
    python_append_string(out, layout, FIELD(void *, frame->code, layout->name));
    if (layout->qualified_name == ABSENT)
        buffer_text(out, "");
    else
        python_append_string(out, layout, FIELD(void *, frame->code, layout->qualified_name));
    int32_t first_line = FIELD(int32_t, frame->code, layout->first_line);
    if (frame->line || frame->offset < 0)
        return (uint32_t)(frame->line ? frame->line : first_line);
    struct cursor table = python_bytes(layout, FIELD(void *, frame->code, layout->line_table));
    return layout->line(table, first_line, frame->offset);
}

HOT FLATTEN bool python_is_collecting(void)
{
    const struct interpreter *python = interpreter;
    const void *owner = view_own_thread(python).interpreter;
    return owner && FIELD(int32_t, python->layout.minor <= 8 ? python->runtime : owner,
                          python->layout.collecting) == 1;
}
