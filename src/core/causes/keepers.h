/* What holds a cause's tensors, in the program's own names, and the fix that lets go of them. */
#pragma once

#include "core/causes/rules.h"

/* The holder of over half of a cause's bytes. Its kind is UNKNOWN if there is none. */
struct keeper {
    struct holder holder;
    uint32_t label;
    uint64_t bytes, blocks;
};

/* Leaves in `result` the sets that it has looked at: those of the cause's sites. */
struct keeper main_keeper(const struct situation *situation, struct rule_result *result);
/* The same, where the cause is only a part of what its sites have made. A holder's tensors carry no
 * age, so it is known by its size: within `slack` of that part, or too large for the rest. */
struct keeper keeper_of_part(const struct situation *situation, struct rule_result *result,
                             uint64_t slack);
void keeper_free(struct keeper *keeper);

/* A path's start, up to any of `ends`, as far as a program could type it. NULL if that is empty. */
const struct text *typed_part(struct rule_result *result, const char *path, const char *ends);

/* Names for a sentence's %p, as in rules.h. Each is NULL if the trace has no such name. */
/* What a program calls the holder: "self.outputs" for "self.outputs[*].logits". */
const struct text *variable_of(const struct situation *situation, struct rule_result *result,
                               uint32_t holder);
/* The same, but with its layers: "model.layers.*.cache". */
const struct text *path_of(const struct situation *situation, struct rule_result *result,
                           uint32_t holder);
const struct text *network_variable(struct rule_result *result, const struct network *network);
/* Never NULL: "teacher (LlamaForCausalLM)", or as much of that as is known. */
const struct text *network_name(struct rule_result *result, const struct network *network);

/* piles.c: each finds a leak that grows by fold, epoch or model, perhaps in too few steps to be
 * seen otherwise. The first counts only one that is at least half of `rival`. */
bool leak_of_models(const struct situation *situation, struct rule_result *result, uint64_t rival);
bool leak_by_holders(const struct situation *situation, struct rule_result *result);
/* idle_weights.c: whether a model has been built since this one last ran, or is being built. */
bool is_replaced(const struct situation *situation, const struct network *network);

/* Whether it is a variable of a forward pass that is under way, and so goes with that. */
bool is_in_forward(const struct holder *holder);
/* An error that a later one has replaced in a notebook is garbage, by cycles of IPython's own. */
bool is_earlier_error(const struct situation *situation, const struct item *item);
/* Adds a sentence that names the keeper, if there is one. */
void describe_keeper(struct rule_result *result, const struct keeper *keeper);
/* For tensors that pile up. */
void offer_letting_go(const struct situation *situation, struct rule_result *result,
                      const struct keeper *keeper, struct saving saving);
