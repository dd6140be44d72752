/* What the files that write a report's JSON ask of each other. */
#pragma once

#include "core/analysis/groups.h"
#include "core/report/report.h"

#include <jansson.h>

struct encoder {
    const struct catalog *catalog;
    bool is_abridged;
    json_t **frames; /* they recur in thousands of stacks, so each is built once */
};

/* json_stacks.c */
/* Adds the stack and its names to `object`. */
void set_stack(struct encoder *encoder, json_t *object, uint32_t id);
void set_callers(struct encoder *encoder, json_t *object, struct callers callers);
/* The names of the first few source lines among `sites`, and the text of those that are at hand. */
void set_lines(json_t *object, const struct catalog *catalog, const site_list *sites);
/* The text of the user's line in a stack, and of the library's if its site is named by one. */
void set_source_lines(json_t *object, const struct catalog *catalog, uint32_t stack);

/* json_tensors.c */
/* The fields of a tensor's label and of its module's, if there are any. */
void set_label(json_t *object, const struct catalog *catalog, uint32_t label, uint32_t module);
/* Each gives NULL for what is unknown. */
json_t *encode_shape(const struct shape *shape);
json_t *encode_shapes_seen(const struct evidence *evidence, uint32_t stack);
json_t *encode_holder(const struct catalog *catalog, uint32_t label);
/* Adds their shapes to `sites`, which were made from `list`, or are NULL. */
void set_site_shapes(json_t *sites, const struct catalog *catalog, const site_list *list,
                     const struct evidence *evidence);
/* Their keys start with `prefix`. The last argument may be NULL. */
void set_uses(const struct encoder *encoder, json_t *object, const char *prefix,
              const struct evidence *evidence);
void set_holders(const struct encoder *encoder, json_t *object, const char *prefix,
                 const struct report *report);
