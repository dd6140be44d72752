/* One frame of a stack, whose code it is and what it is doing, as its file and name tell. */
#pragma once

#include "base/memory.h"

/* In rising order of interest. */
enum origin {
    ORIGIN_NATIVE_LIBRARY,
    ORIGIN_NATIVE_PROGRAM,
    ORIGIN_FRAMEWORK, /* PyTorch's Python, the standard library, and code that they generate */
    ORIGIN_PACKAGE,
    ORIGIN_ANONYMOUS, /* python -c, stdin, exec */
    ORIGIN_USER,
};

/* What a Python frame tells of an allocation under it. */
enum relevance {
    RELEVANCE_PLUMBING, /* it does what its caller says: a layer, a function of tensors */
    RELEVANCE_WRAPPER,  /* it only passes a call on, so shown stacks leave it out */
    RELEVANCE_SERVICE,  /* PyTorch's optimizers and loading: more telling than a package's call */
    RELEVANCE_STRATEGY, /* FSDP and DDP, which have memory of their own */
    RELEVANCE_MODEL,    /* the user's code, and any package's that is none of the above */
};

/* What a program is doing. The numbers are stored in checkpoints. */
enum phase {
    PHASE_PLAIN = 0,
    PHASE_SETUP = 1, /* building or moving a model */
    PHASE_FORWARD = 2,
    PHASE_BACKWARD = 3,
    PHASE_OPTIMIZER = 4,
    PHASE_LOAD = 5,
    PHASE_SAVE = 6,
    PHASE_BUCKETS = 7,   /* DistributedDataParallel's copy of the gradients */
    PHASE_WORKSPACE = 8, /* kept by PyTorch for cuBLAS; only native names tell */
    PHASES,
};

enum trait {
    TRAIT_NO_GRAD = 1, /* or it has no backward pass by its nature */
    TRAIT_GENERATION = 2,
    TRAIT_EVALUATION = 4,
    TRAIT_CHECKPOINTING = 8,
    TRAIT_COLLECTIVE = 16,
    TRAIT_PIPELINE = 32,
    TRAIT_SHARDED = 64,
    TRAIT_PRETRAINED = 128,
    TRAIT_DATA_PARALLEL = 256,
    TRAIT_COMPILED = 512,
    TRAIT_GATHERING = 1024, /* FSDP makes parameters whole */
    TRAIT_REDUCING = 2048,  /* FSDP shards their gradients */
    TRAIT_KV_CACHE = 4096,
};

/* Where a native frame is in its source. */
struct source_line {
    const char *file; /* NULL if unknown */
    uint64_t line;
    const char *inlined; /* NULL, or the line's own function, inlined in the frame's */
};

struct line_finder {
    struct source_line (*find)(struct line_finder *finder, uint64_t address);
};

enum { MAX_OPERATORS_TEXT = 200 };

struct frame {
    char *file;        /* a source file, or a binary; NULL until the frame is defined */
    char *function;    /* empty while a native frame has no name */
    char *qualified;   /* Python's qualified name, or empty */
    char *operators;   /* of a line of Inductor's, as in "aten::mul aten::silu"; or NULL */
    uint64_t position; /* a line, or an address in the binary as linked */
    bool python;
    bool is_marked_own;        /* by the job's CUTRACE_OWN_CODE */
    bool is_own;               /* by that or by the reader's; only names depend on it */
    bool is_named_late;        /* by the CLI, from a binary; the trace has no name for it */
    struct line_finder *lines; /* not owned; only the CLI sets it */
    const uint32_t *cell;      /* of a notebook's file: the 3 of In[3], or 0 while unknown */
    uint8_t origin;            /* an enum origin, kept since a report asks it of every frame */
    uint8_t relevance;         /* an enum relevance */
    uint8_t phase;             /* with `traits`, what it is doing */
    uint16_t traits;
};

/* May read a binary, so ask only for frames that are shown. */
static inline struct source_line frame_source(const struct frame *frame)
{
    return frame->lines ? frame->lines->find(frame->lines, frame->position)
                        : (struct source_line){0};
}

/* 0 unless it is in a notebook's cell whose number is known. */
static inline uint32_t frame_cell(const struct frame *frame)
{
    return frame->cell ? *frame->cell : 0;
}

/* Its origin, where names are concerned. */
static inline enum origin frame_interest(const struct frame *frame)
{
    return frame->is_own ? ORIGIN_USER : frame->origin;
}

enum origin frame_find_origin(const struct frame *frame);
/* Its function, after the class if Python has said which. */
const char *frame_function(const struct frame *frame);
/* A package's file from the package down; for any other, the file's own name. */
const char *frame_short_file(const struct frame *frame);
/* Whether it is the CUDA driver's or runtime's own. */
bool frame_is_cuda(const struct frame *frame);

/* The end of the name of a function that an optimizer calls to evaluate the model. */
#define CLOSURE "closure"

/* phases.c: sets a Python frame's phase and traits, once its names are known. */
void frame_interpret(struct frame *frame);
/* The end of a Python function's name that its meaning depends on, or NULL. */
const char *known_function_ending(const char *path, const char *function);

/* relevance.c */
enum relevance frame_find_relevance(const struct frame *frame);
/* Whether it is what decorators usually call the function that they put in another's place. */
bool is_wrapper_name(const char *function);
