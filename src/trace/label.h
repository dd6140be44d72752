/* A label says what a block is, beyond its size and its stack. An event or a block holds only the
 * label's id, and one EVENT_LABEL defines that id as a row of fields. A field is stored as its
 * number, the length of its value and the value, so a reader can skip one that it does not know. */
#pragma once

#include "base/bytes.h"

enum { MAX_LABEL_SIZE = 256 };

/* PyTorch's wrappers keep the module that they wrap under these names, which tell a reader nothing.
 */
#define WRAPPED_MODULES "_fsdp_wrapped_module _checkpoint_wrapped_module _orig_mod"

/* In a holder's path, in place of an index or a key. */
#define ANY_ITEM "[*]"

enum label_type { LABEL_NUMBER, LABEL_NUMBERS, LABEL_TEXT };

/* The numbers are stored in traces. Each has a row below, and one in the format's page. */
enum label_key {
    /* Of a tensor. A holder has these too: the dtype always, the shape with LABEL_VIEW_BYTES. */
    LABEL_SHAPE = 0,
    LABEL_DTYPE = 3, /* as c10::ScalarType numbers them */
    /* Of a module. */
    LABEL_MODULE = 1, /* its path, as named_modules() of the model has it */
    LABEL_CLASS = 4,
    LABEL_MODEL = 5,   /* the class of the module that the path starts from */
    LABEL_REPEATS = 7, /* a bit for each name in the path that is the number of a repeated layer */
    LABEL_LAYER = 2,   /* which of the outermost such layers, from 0, ... */
    LABEL_LAYERS = 6,  /* ... and how many there are */
    /* Of a holder. */
    LABEL_HOLDER = 8, /* an enum holder_kind */
    LABEL_PATH = 9,   /* names with dots between, "*" for a layer's number and "[*]" for any item */
    LABEL_OWNER = 10,
    LABEL_CONTAINER = 11,  /* the class of the list or the like that the path ends at, ... */
    LABEL_LENGTH = 12,     /* ... and its length */
    LABEL_ROLE = 13,       /* an enum holder_role */
    LABEL_VIEW_BYTES = 14, /* all that the tensors on the storage cover, if that is little of it */
    /* Of a parameter's or a buffer's holder, which has LABEL_MODEL too. */
    LABEL_MODEL_PATH = 15, /* the start of the path, which leads to the model */
    LABEL_TRAITS = 16,     /* of enum weight_trait */
    LABEL_OPTIMIZER = 17,  /* the class of the one that updates it */
    LABEL_LAST_RUN = 18,   /* when the model last made a tensor, plus 1; 0 if it never has */
    LABEL_KEYS,
};

static const struct label_field {
    const char *name; /* in JSON */
    enum label_type type;
    /* Whether a redacted bundle has it. A text is then redacted as a function's name is. */
    bool is_shared;
} label_fields[] = {
    [LABEL_SHAPE] = {"shape", LABEL_NUMBERS, .is_shared = true},
    [LABEL_MODULE] = {"module", LABEL_TEXT, .is_shared = true},
    [LABEL_LAYER] = {"layer", LABEL_NUMBER, .is_shared = true},
    [LABEL_DTYPE] = {"dtype", LABEL_NUMBER, .is_shared = true},
    [LABEL_CLASS] = {"class", LABEL_TEXT, .is_shared = true},
    [LABEL_MODEL] = {"model", LABEL_TEXT, .is_shared = true},
    [LABEL_LAYERS] = {"layers", LABEL_NUMBER, .is_shared = true},
    [LABEL_REPEATS] = {"repeats", LABEL_NUMBER, .is_shared = true},
    [LABEL_HOLDER] = {"holder", LABEL_NUMBER, .is_shared = true},
    [LABEL_PATH] = {"path", LABEL_TEXT, .is_shared = true},
    [LABEL_OWNER] = {"owner", LABEL_TEXT, .is_shared = true},
    [LABEL_CONTAINER] = {"container", LABEL_TEXT, .is_shared = true},
    [LABEL_LENGTH] = {"length", LABEL_NUMBER, .is_shared = true},
    [LABEL_ROLE] = {"role", LABEL_NUMBER, .is_shared = true},
    [LABEL_VIEW_BYTES] = {"view_bytes", LABEL_NUMBER, .is_shared = true},
    [LABEL_MODEL_PATH] = {"model_path", LABEL_TEXT, .is_shared = true},
    [LABEL_TRAITS] = {"traits", LABEL_NUMBER, .is_shared = true},
    [LABEL_OPTIMIZER] = {"optimizer", LABEL_TEXT, .is_shared = true},
    [LABEL_LAST_RUN] = {"last_run", LABEL_NUMBER, .is_shared = true},
};

/* Whether a holder's label has this field about a weight, and not about what holds it. */
static inline bool label_is_of_weight(enum label_key key)
{
    return key == LABEL_MODEL || (key >= LABEL_MODEL_PATH && key <= LABEL_LAST_RUN);
}

/* A label that is being built; empty when zeroed. A hook can fill one without allocating. */
struct label {
    size_t size;
    uint8_t bytes[MAX_LABEL_SIZE];
};

/* Each leaves out a field that does not fit. A LABEL_NUMBER has a `count` of 1. */
void label_add_numbers(struct label *label, enum label_key key, const uint64_t *numbers,
                       size_t count);
static inline void label_add_number(struct label *label, enum label_key key, uint64_t number)
{
    label_add_numbers(label, key, &number, 1);
}

void label_add_text(struct label *label, enum label_key key, const char *text);

/* One field of a label, read from a trace. */
struct label_value {
    enum label_key key;
    size_t count;
    uint64_t numbers[MAX_LABEL_SIZE];
    char text[4 * MAX_LABEL_SIZE + 1]; /* printable */
};

/* Reads the next field that is known and well formed. Returns false at the label's end. */
bool label_next(struct cursor *label, struct label_value *value);

/* One field's value. A field that is missing gives a cursor that has failed, UNKNOWN, or NULL. */
struct cursor label_find(struct cursor label, enum label_key key);
uint64_t label_number(struct cursor label, enum label_key key);
/* A new, printable string. An empty text counts as missing. */
char *label_text(struct cursor label, enum label_key key);
