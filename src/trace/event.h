/* An event is one thing that happened in a process, such as an allocation, or the definition of an
 * id that later events use. docs/contributing/trace-format.md gives each kind's fields. All the
 * numbers in this file are stored in traces, and never change. */
#pragma once

#include "base/bytes.h"

enum event_kind {
    EVENT_TENSOR_ALLOC = 1,
    EVENT_TENSOR_FREE = 2,
    EVENT_ALLOC = 3,
    EVENT_FREE = 4,
    EVENT_HANDLE_CREATE = 5,
    EVENT_HANDLE_RELEASE = 6,
    EVENT_MAP = 7,
    EVENT_UNMAP = 8,
    EVENT_RETRY = 9,
    EVENT_FAILURE = 10,
    EVENT_LAST_COUNTED = EVENT_FAILURE, /* the rest are not part of a report's event count */

    EVENT_OUTCOME = 13,
    EVENT_PEER = 14,
    EVENT_REQUEST = 15,
    EVENT_UNDO = 16,
    EVENT_HANDLE_RETAIN = 17,
    EVENT_WAIT = 18,
    EVENT_WAIT_DONE = 19,
    EVENT_POOL = 20,
    EVENT_POOL_DESTROY = 21,
    EVENT_CAPTURE_BEGIN = 22,
    EVENT_CAPTURE_END = 23,
    EVENT_DEVICE_SAMPLE = 24,
    EVENT_HOST_SAMPLE = 25,
    EVENT_LOST = 26,
    EVENT_TROUBLE = 27,
    EVENT_EXIT = 28,
    EVENT_CONTEXT_END = 29,
    EVENT_STEP = 30,
    EVENT_RANGE = 31,

    EVENT_FRAME = 32,
    EVENT_SYMBOL = 33,
    EVENT_STACK = 34,
    EVENT_NOTE = 35,
    EVENT_DEVICE = 36,
    EVENT_LABEL = 37,

    EVENT_HOLDER = 38, /* `label` says what holds the tensor that has `address` in it */
    EVENT_WALK = 39,   /* trace/holder.h has its numbers */
    EVENT_KINDS = 64,
};

enum event_flag {
    FLAG_TORCH = 1,     /* PyTorch's allocator made the call */
    FLAG_PENDING = 2,   /* a freed tensor waits on other streams; or a failure's caller may retry */
    FLAG_COLLECTOR = 4, /* Python's cycle collector was running */
    FLAG_TENSOR = 8,    /* PyTorch's own OOM event; or a free while its exception unwinds */
    FLAG_ASYNC = 16,    /* a stream-ordered call */
    FLAG_PYTHON = 32,   /* the frame is a Python one */
    FLAG_RETRIED = 64,  /* PyTorch got this tensor after a failed driver call */
    FLAG_OPAQUE = 128, /* the address is only a key: an array's handle, or a part of graph memory */
    FLAG_OWN = 1,      /* on a Python frame: CUTRACE_OWN_CODE names its file */
};

/* What became of the thread's failed call. */
enum call_outcome {
    OUTCOME_RETURNED,  /* it no longer waits for its report */
    OUTCOME_SUCCEEDED, /* it has no size, and the same call now worked */
    OUTCOME_RAISED,    /* PyTorch makes an exception of it */
    OUTCOME_FAILED,    /* a call has failed, whose event follows once its facts are in */
};

/* In the `size` of an EVENT_STACK. */
enum stack_flag {
    STACK_TRUNCATED = 1,
    STACK_AWAITED = 2,  /* its caller is a thread that waits for it, and not a call to backward() */
    STACK_BACKWARD = 4, /* it is in a backward pass, even if it has no caller */
    STACK_FORWARD_CALLER = 8, /* its caller is the forward call that made its autograd node */
    STACK_BUILDS_MODULE = 16, /* one of its frames is the __init__ of an nn.Module */
    KNOWN_STACK_FLAGS = 31,
};

/* With this note, a tensor that no EVENT_REQUEST precedes asked for its block's size. */
#define NOTE_REQUESTS "requests"
/* Followed by the file of a notebook's cell. Its value is the cell's number. */
#define NOTE_CELL "cell:"

/* What ran out of memory. Only an allocation has a size. */
enum attempt {
    ATTEMPT_ALLOCATION,
    ATTEMPT_CONTEXT,
    ATTEMPT_MODULE,
    ATTEMPT_GRAPH,
    ATTEMPT_RESOURCE, /* a stream, a mapping, a limit and the like */
    ATTEMPT_LAUNCH,   /* a kernel's launch, or the lazy load that it sets off */
    ATTEMPT_CALL,     /* a CUDA call that has no hook, known only by its error being looked up */
    ATTEMPTS,
};

/* A number from a later recorder is some call without a size. */
static inline uint8_t known_attempt(uint64_t number)
{
    return (uint8_t)(number < ATTEMPTS ? number : ATTEMPT_CALL);
}

/* In EVENT_DEVICE: what changes the meaning of a GPU's capacity and free memory. */
enum device_trait {
    DEVICE_INTEGRATED = 1, /* the host can use its memory too */
    DEVICE_UNDER_MPS = 2,
    DEVICE_UNDER_WSL = 4, /* Windows manages its memory, and may page it out */
};

/* Why a trace tells less than it could. The values are bit positions. */
enum trouble {
    TROUBLE_SIMULATED,
    TROUBLE_NO_UNWINDER,
    TROUBLE_UNKNOWN_PYTHON,
    TROUBLE_STACKS_FULL,
    TROUBLE_WRITE_FAILED,
    TROUBLE_FOLDED,
    TROUBLE_STACKS_DROPPED,
    TROUBLE_DRIVER_OFF,
    TROUBLE_TENSOR_OFF,
    TROUBLE_NATIVE_OFF,
    TROUBLE_PYTHON_OFF,
    TROUBLE_ARRAYS_ESTIMATED,
    TROUBLE_STATIC_RUNTIME,
    TROUBLE_NOT_FIRST,
    TROUBLE_SNAPSHOT,
    TROUBLE_SNAPSHOT_STILL,
    TROUBLE_SNAPSHOT_UNTIMED,
    TROUBLE_SNAPSHOT_SIZES,
    TROUBLE_SNAPSHOT_GAPS,
    TROUBLE_OVER_CAPACITY,
    TROUBLE_END_MISSING,
    TROUBLE_DISK_FULL,
    TROUBLE_CACHE_DROPPED,
    TROUBLE_LABELS_FULL,
    TROUBLE_KINDS,
};

enum {
    /* Memory that is no one GPU's is kept apart, under device numbers of its own. */
    MAX_GPUS = 126,
    DEVICE_MANAGED = 126,
    DEVICE_PINNED_HOST = 127,
    MAX_DEVICES = 128,
    MAX_DEFINITIONS = 1 << 20, /* of frames, of stacks and of labels */
    MAX_PAYLOAD = 16384,
    MAX_STACK_FRAMES = 1024,
};

/* A hook copies one into the recorder's queue for every tensor, so its size costs the job time. */
struct NAMED_FIELDS event {
    uint8_t kind, flags;
    uint16_t payload_size;
    uint32_t thread;
    uint32_t stack;
    uint8_t device;
    uint32_t label : 24; /* an id, or 0; only the kinds of event_has_label have one */
    uint32_t module;     /* likewise, the label of the nn.Module that is running */
    uint64_t time;       /* microseconds since the first event */
    uint64_t address, size;
    /* Two more words, named by what each kind keeps there. Only encoders use `a` and `b`. */
    union {
        uint64_t a;
        uint64_t torch_allocated; /* a tensor's event or an OOM: PyTorch's own total after it */
        uint64_t owner;           /* an allocation's pool or context; a range's thread */
        uint64_t handle;          /* EVENT_MAP */
        uint64_t cuda_event;      /* EVENT_WAIT, EVENT_WAIT_DONE */
        uint64_t outcome;         /* EVENT_OUTCOME; EVENT_WALK, as an enum walk_state */
        uint64_t rank_plus_one;   /* EVENT_PEER; 0 if it has no rank */
        uint64_t free_bytes;      /* EVENT_DEVICE_SAMPLE */
        uint64_t resident;        /* EVENT_HOST_SAMPLE */
        uint64_t troubles;        /* EVENT_TROUBLE */
        uint64_t caller;          /* EVENT_STACK */
        uint64_t traits;          /* EVENT_DEVICE */
    };
    union {
        uint64_t b;
        uint64_t torch_reserved; /* beside torch_allocated */
        uint64_t stream;         /* an allocation, a mapping, a capture or a request */
        uint64_t is_listed;      /* EVENT_PEER: its size is NVML's figure */
        uint64_t capacity;       /* EVENT_DEVICE_SAMPLE */
        uint64_t available;      /* EVENT_HOST_SAMPLE */
        uint64_t depth;          /* EVENT_RANGE */
        uint64_t native_count;   /* EVENT_STACK */
        uint64_t address_limit;  /* EVENT_DEVICE */
    };
};

_Static_assert(sizeof(struct event) == 64, "an event must not grow unnoticed");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the file format is little-endian");

/* With its payload, as a queue holds it. */
static inline uint64_t event_padded_size(const struct event *event)
{
    return sizeof *event + ((uint64_t)event->payload_size + 7) / 8 * 8;
}

static inline bool event_is_counted(const struct event *event)
{
    return event->kind <= EVENT_LAST_COUNTED;
}

static inline bool event_is_definition(const struct event *event)
{
    return event->kind >= EVENT_FRAME && event->kind <= EVENT_LABEL;
}

/* A new block and a failed request may have a label. In a definition, it is the one defined. */
static inline bool event_has_label(const struct event *event)
{
    return event->kind == EVENT_TENSOR_ALLOC || event->kind == EVENT_ALLOC ||
           event->kind == EVENT_HANDLE_CREATE || event->kind == EVENT_FAILURE ||
           event->kind == EVENT_LABEL || event->kind == EVENT_HOLDER;
}

static inline bool is_gpu(uint64_t device)
{
    return device < MAX_GPUS;
}

/* Stands for a GPU's primary context, whose handle a process need never show. */
static inline uint64_t primary_context(uint16_t device)
{
    return device + 1u;
}

/* Receives events in order; returns false to stop. */
typedef bool event_sink(void *context, const struct event *event, const uint8_t *payload);
