/* Which source file or binary of one run is which of the other, wherever each was installed. */
#pragma once

#include "tools/diff/diff.h"

enum file_kind { FILE_USER, FILE_PACKAGE, FILE_OTHER };

struct file {
    char *path; /* without what changes from one install to the next */
    enum file_kind kind;
    bool is_main;       /* the script or the program that was started */
    bool pairs_by_path; /* its name alone says too little: it is common, or a package's */
    const struct name_group *group;
    const struct file *partner;
};

/* The files that may pair with each other, in the order that each run met them. */
struct name_group {
    VEC(struct file *) files[SIDES];
};

struct file_pairs {
    struct file_list {
        VEC(struct file) files;
        struct hash_table positions; /* by the path as recorded */
    } sides[SIDES];
    VEC(struct name_group *) groups;
};

void files_pair(struct file_pairs *pairs, const struct catalog *const catalogs[SIDES]);
void files_free(struct file_pairs *pairs);

/* The same for two frames if they are in one file, or in two that are paired. */
uint64_t files_key(const struct file_pairs *pairs, enum side side, const struct frame *frame);
/* The file's short name, with as many folders as tell it from others of that name. */
const char *files_label(const struct file_pairs *pairs, enum side side, const struct frame *frame);

/* Appends a binary's name without its version, Python tag or wheel hash. */
void append_binary_stem(struct buffer *out, const char *name);
