/* Reads instances and dictionaries without the GIL. Another thread may change or free them
 * meanwhile, so all is read through the kernel, and whatever makes no sense is left out. */
#pragma once

#include "recorder/loader/peek.h"
#include "recorder/python/layout.h"

/* The memory that an answer was read from. While that is unchanged, so is the answer. */
struct reading {
    VEC(struct iovec) places;
    struct buffer bytes;
};

bool reading_holds(const struct reading *reading);
void reading_free(struct reading *reading);

struct dict_item {
    const void *key, *value;
    const void *slot; /* where the value is kept */
};

typedef VEC(struct dict_item) item_list;

/* Callers serialize, and call this first: the functions below keep what they read. */
void python_forget_objects(void);

/* Each gives NULL for what cannot be read. The two texts are new, printable strings. */
const void *python_pointer_at(const void *address);
const void *python_type_of(const void *object);
char *python_type_name(const void *type);
char *python_read_string(const void *string);
/* Where an instance keeps the address of its __dict__. */
const void *python_dict_slot(const void *object);

/* Appends the items of the dictionary that is an instance's attribute `name`. `reading` gets the
 * places that led to them. */
void python_attribute_items(item_list *items, const void *object, const char *name,
                            struct reading *reading);
void reading_add(struct reading *reading, const void *address, size_t size);

/* Whether the object's class has a base of this name, which itself defines `method`. */
bool python_inherits(const void *object, const char *base, const char *method);

/* What an instance itself holds under `name`: in its dictionary, or in a member of a C class. */
const void *python_attribute(const void *object, const char *name);
const void *python_dict_value(const void *dict, const char *name);
void python_dict_items(item_list *items, const void *dict);

/* Of a list or a tuple. Anything else has no items. */
size_t python_item_count(const void *sequence);
const void *python_item(const void *sequence, size_t index);

/* 0 unless the object is an integer from 1 to 2**30 - 1. */
uint32_t python_small_integer(const void *object);
/* A new copy of a whole string, line ends included; NULL if it has more than `limit` characters. */
char *python_read_text(const void *string, size_t limit);

struct python_method {
    const void *code, *globals;
};

/* A function that the object's own class defines. The caller must know the code to trust it. */
struct python_method python_own_method(const void *object, const char *name);
