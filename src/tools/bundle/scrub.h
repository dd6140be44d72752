/* Decides what a bundle may hold of a traced program's text.
 *
 * Every text has a rule that keeps a known shape or the words of a list, and replaces anything
 * else. No rule looks for what is secret, since a folder's name can hold any character. The names
 * of users and hosts that are known are then also taken out of what a rule has kept. */
#pragma once

#include "base/bytes.h"
#include "tools/bundle/public.h"

enum privacy { PRIVACY_NONE, PRIVACY_REDACTED, PRIVACY_HASHED };

/* One serves a whole bundle, so that an alias means the same in every trace. */
struct scrubber {
    enum privacy privacy;
    uint64_t key;                                  /* so that two runs' hashes differ */
    struct hash_table hosts, folders, gpus, words; /* the numbers of their aliases */
    struct hash_table names;                       /* a host's number, or NAME_OF_USER */
    VEC(bool) name_lengths;
    struct hash_table packages, modules; /* by word_key(): what is installed, and what has run */
    struct hash_table module_names;      /* those in the plain paths of nn.Modules */
};

/* Each rule appends what may be shared of `text`. */
typedef void scrub_rule(struct scrubber *scrubber, struct buffer *out, const char *text);

/* paths.c */
scrub_rule scrub_source_path, scrub_binary_path;
/* A file's name, or a module's as -m takes it. */
scrub_rule scrub_script;
/* Learns a frame's module, and the user whose home folder it is in. */
void scrubber_learn_file(struct scrubber *scrubber, const char *path);
/* Whether a Python file claims to be a well-known library's. */
bool source_is_public(const char *path);
bool binary_is_public(const char *path);

/* names.c */
scrub_rule scrub_symbol, scrub_operators, scrub_range, scrub_package;
/* Of the Python frame of `function` in `file`; `text` is that name or the qualified one. */
void scrub_function(struct scrubber *scrubber, struct buffer *out, const char *text,
                    const char *file, const char *function);
bool package_is_public(const char *name);

/* values.c */
scrub_rule scrub_versions, scrub_setting, scrub_gpu_name, scrub_uuid, scrub_build_id;

/* scrub.c. This one also learns the name. */
scrub_rule scrub_host;
void scrubber_learn_user(struct scrubber *scrubber, const char *name, size_t length);
void scrubber_free(struct scrubber *scrubber);

/* What survives hashing, beside the common words and numbers of up to two digits. */
struct exemptions {
    bool library_words;
    const char *const *starts, *const *parts; /* of a word; NULL for none */
    const char *ending;
    struct word_list *words; /* may be NULL */
};

bool is_exempt_word(const char *word, size_t length, struct exemptions exemptions);

/* Appends a text whose shape is harmless, less users' and hosts' names. With PRIVACY_HASHED each
 * word that is not public is hashed. */
void scrub_keep(struct scrubber *scrubber, struct buffer *out, const char *text, size_t length,
                struct exemptions exemptions);
/* Appends one hash in place of a text of any other shape. */
void scrub_replace(struct scrubber *scrubber, struct buffer *out, const char *text, size_t length);

/* The number, from 1, that stands for these bytes in `aliases`. */
uint64_t alias_number(struct hash_table *aliases, const char *text, size_t length);
/* Takes over `*text`, and replaces it. NULL stays NULL. */
void scrub_in_place(struct scrubber *scrubber, scrub_rule *rule, char **text);

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"

/* How much of `text` is letters of any script, digits, underscores and characters of `others`. */
size_t word_span(const char *text, const char *others);
/* Whether four numbers follow each other, as in "10.1.2.3" or a cloud's "ip-10-1-2-3". */
bool may_hold_address(const char *text, size_t length);
