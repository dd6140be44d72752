/* Two lists of sites, matched by function. Line numbers and addresses play no part. */
#pragma once

#include "base/text.h"
#include "core/model/profile.h"
#include "tools/diff/files.h"

/* What one function, or one call in it, holds at the two peaks. */
struct change {
    /* A part's is " -> call -> ...", or empty if the function allocates directly. */
    struct text name;
    uint64_t bytes[SIDES], blocks[SIDES]; /* bytes are signed, as a site's are */
    uint32_t stacks[SIDES];               /* the one that shows the change best; 0 if none */
};

/* One of the user's functions. Its parts are the calls in it, and sum to it. */
struct function_change {
    struct change total;
    VEC(struct change) parts;
};

typedef VEC(struct function_change) change_list;

/* Functions and parts come with the most growth first. Together they hold every site. */
change_list sites_compare(const struct file_pairs *files,
                          const struct catalog *const catalogs[SIDES],
                          const site_list *const sites[SIDES]);
void changes_free(change_list *changes);
