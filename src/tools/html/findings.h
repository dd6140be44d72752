/* The holders that searches found for one device's tensors. A search follows the OOM that it
 * explains, so they are kept apart from the block history, which has that moment by then. */
#pragma once

#include "core/model/layout.h"
#include "tools/html/names.h"

/* A tensor is known by its address and its birth. */
struct finding {
    uint64_t time, address, born, size;
    uint32_t holder; /* 0 if the search found none */
};

struct findings {
    VEC(struct finding) list;
    size_t limit; /* beyond it, the latest searches' largest tensors are kept */
    bool is_cut;
};

/* `tensors` are as the search that began at `time` left them. */
void findings_add(struct findings *findings, const block_list *tensors, uint64_t time);
/* Frees the findings. */
json_t *findings_encode(struct findings *findings, struct names *names, struct buffer *data);
