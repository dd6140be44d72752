/* What differs around the code: packages, settings, the GPU and CUDA. */
#pragma once

#include "tools/diff/diff.h"

enum setup_kind { SETUP_PLATFORM, SETUP_SETTING, SETUP_PACKAGE };

struct setup_change {
    enum setup_kind kind;
    char *name;
    char *values[SIDES]; /* NULL where it is not set, not installed or not known */
};

typedef VEC(struct setup_change) setup_list;

/* By kind, then by name. Packages are compared only if both traces list some. */
setup_list setup_compare(const struct trace traces[SIDES]);
void setup_free(setup_list *setup);

bool lists_packages(const struct catalog *catalog);

/* A list of changes that it does not own. */
typedef VEC(const struct setup_change *) package_list;

/* The changed packages that have code on a stack, innermost first. */
package_list setup_on_stack(const setup_list *setup, const struct catalog *catalog, uint32_t stack);
