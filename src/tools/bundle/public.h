/* The lists of words that are known to be public, which are all that --hash-names leaves readable.
 * A folder proves nothing of the names below it, since anyone can add a file to a package or call a
 * folder "lib/python3.12". */
#pragma once

#include "base/hash.h"

/* Case, dashes and underscores do not count, so "LayerNorm" is "layer_norm". */
struct word_list {
    const char *words;      /* each followed by a blank */
    struct hash_table keys; /* filled at the first look-up */
};

/* Distributions and their top folders. */
extern struct word_list public_packages;
/* Up to the first dot or dash. */
extern struct word_list public_binaries;
/* What every program has. */
extern struct word_list common_words;
/* In the paths and classes of modules and of holders. */
extern struct word_list label_words;
/* In the values of the recorded variables. */
extern struct word_list setting_words;
/* In the names of GPUs. */
extern struct word_list gpu_words;

uint64_t word_key(const char *word, size_t length);
bool is_listed(struct word_list *list, const char *word, size_t length);
/* The folders, files, functions and operators of well-known libraries. */
bool is_library_word(const char *word, size_t length);

/* Analysis looks for these in longer words, so the rest of such a word is hidden around them. Each
 * list ends with NULL. */
extern const char *const file_starts[], *const symbol_starts[], *const symbol_parts[];
