/* The calling thread's Python stack, read without the GIL. Only its own thread changes a frame
 * chain, and each frame keeps its code object alive, so nothing read here can move. */
#pragma once

#include "recorder/python/layout.h"

enum { PYTHON_FRAMES = 512 };

struct python_frame {
    const void *code;
    int32_t offset; /* of the instruction, in bytes */
    int32_t line;   /* 0, unless the frame itself says */
    bool entry;     /* native code called it */
};

struct python_stack {
    size_t count;
    bool truncated;
    struct python_frame frames[PYTHON_FRAMES]; /* innermost first */
};

struct interpreter {
    struct python_layout layout;
    const void *(*thread_state)(void);
    int (*is_finalizing)(void);
    const void *runtime, *code_type, *cell_type;
    const void *(*main_interpreter)(void);
    const void *(*first_thread)(const void *interpreter);
};

enum python_support { PYTHON_ABSENT, PYTHON_UNSUPPORTED, PYTHON_READY };

/* Looks for an interpreter in the process, and gives its version. Not under a lock of ours. */
enum python_support python_find(char *version, size_t capacity);
/* NULL unless python_find has found one. */
const struct interpreter *python_interpreter(void);

/* The calling thread's innermost frame, or NULL. */
const void *python_own_frame(void);

/* Fills `stack`, and returns a hash that tells it from any other, reused addresses included. */
uint64_t python_walk(struct python_stack *stack);
/* Another such hash, at a fraction of the cost. `scratch` may or may not be filled. */
uint64_t python_fingerprint(struct python_stack *scratch);
/* Fills `stack` from a chain of frames that cannot change. */
void python_walk_from(struct python_stack *stack, const void *frame);

/* Appends the frame's file, function and qualified name, as a frame event carries them, and
 * returns its line. Only on the thread that walked, before it returns to Python. */
uint32_t python_describe(const struct python_frame *frame, struct buffer *out);

bool python_is_collecting(void);
