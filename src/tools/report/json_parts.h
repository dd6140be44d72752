/* What the files that write a report's JSON ask of each other. */
#pragma once

#include "tools/report/json.h"

struct encoder {
    const struct catalog *catalog;
    bool is_abridged;
    json_t **frames; /* they recur in thousands of stacks, so each is built once */
};

/* json_stacks.c */
/* Adds the stack and its names to `object`. */
void set_stack(struct encoder *encoder, json_t *object, uint32_t id);
/* The names of the first few source lines among `sites`. */
json_t *encode_lines(const struct catalog *catalog, const site_list *sites);
