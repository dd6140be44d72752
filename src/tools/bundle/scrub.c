#include "tools/bundle/scrub.h"

#include <ctype.h>
#include <inttypes.h>

#define NAME_OF_USER UINT64_MAX

/* A name this long is taken out even from inside a word. */
enum { DISTINCTIVE = 6, LONGEST_NAME = 255 };

/* Names that images and clouds give to everyone, and that would be found in innocent words. */
static struct word_list generic_names = {.words = "admin host localhost root ubuntu user "};

static bool is_letter_or_digit(char character)
{
    return isalnum((unsigned char)character) || (unsigned char)character >= 0x80;
}

size_t word_span(const char *text, const char *others)
{
    const char *at = text;
    while (*at && (is_letter_or_digit(*at) || *at == '_' || strchr(others, *at)))
        at++;
    return (size_t)(at - text);
}

bool may_hold_address(const char *text, size_t length)
{
    size_t numbers = 0;
    for (size_t i = 0; i < length && numbers < 4; i++) {
        bool follows_digit = i && isdigit((unsigned char)text[i - 1]);
        if (isdigit((unsigned char)text[i]))
            numbers += !follows_digit;
        else if (!follows_digit || !strchr("._-", text[i]))
            numbers = 0;
    }
    return numbers == 4;
}

/* "Ann.Lee" is "ann_lee" in a function's name. */
static uint64_t name_key(const char *name, size_t length)
{
    char folded[LONGEST_NAME];
    for (size_t i = 0; i < length; i++)
        folded[i] = (char)(is_letter_or_digit(name[i]) ? tolower((unsigned char)name[i]) : '_');
    return hash_bytes(folded, length, 0);
}

static void learn(struct scrubber *scrubber, const char *name, size_t length, uint64_t meaning)
{
    if (length < 2 || length > LONGEST_NAME || is_listed(&generic_names, name, length) ||
        hash_get(&scrubber->names, name_key(name, length)))
        return;
    hash_put(&scrubber->names, name_key(name, length), meaning);
    *vec_reach(&scrubber->name_lengths, length) = true;
}

void scrubber_learn_user(struct scrubber *scrubber, const char *name, size_t length)
{
    const char *domain = memchr(name, '@', length);
    learn(scrubber, name, domain ? (size_t)(domain - name) : length, NAME_OF_USER);
}

void scrubber_free(struct scrubber *scrubber)
{
    hash_clear(&scrubber->hosts);
    hash_clear(&scrubber->folders);
    hash_clear(&scrubber->gpus);
    hash_clear(&scrubber->words);
    hash_clear(&scrubber->names);
    hash_clear(&scrubber->packages);
    hash_clear(&scrubber->modules);
    hash_clear(&scrubber->module_names);
    vec_free(&scrubber->name_lengths);
}

uint64_t alias_number(struct hash_table *aliases, const char *text, size_t length)
{
    uint64_t key = hash_bytes(text, length, 0);
    if (!hash_get(aliases, key))
        hash_put(aliases, key, aliases->count + 1);
    return hash_get(aliases, key);
}

void scrub_in_place(struct scrubber *scrubber, scrub_rule *rule, char **text)
{
    struct buffer out = {0};
    if (!*text || scrubber->privacy == PRIVACY_NONE)
        return;
    rule(scrubber, &out, *text);
    free(*text);
    *text = (char *)buffer_string(&out);
}

void scrub_host(struct scrubber *scrubber, struct buffer *out, const char *text)
{
    if (!*text) /* a snapshot names none */
        return;
    uint64_t number = alias_number(&scrubber->hosts, text, strlen(text));
    learn(scrubber, text, strlen(text), number);
    if (!may_hold_address(text, strlen(text)) || !isdigit((unsigned char)*text))
        learn(scrubber, text, strcspn(text, "."), number);
    buffer_printf(out, "host%" PRIu64, number);
}

/* Hashes the text's number, in order of first appearance. A hash of its letters would let a guess
 * be checked, since a fast hash's key can be worked out from a few known words. */
static uint32_t hash_of(struct scrubber *scrubber, const char *text, size_t length)
{
    return (uint32_t)hash_step(scrubber->key, alias_number(&scrubber->words, text, length));
}

void scrub_replace(struct scrubber *scrubber, struct buffer *out, const char *text, size_t length)
{
    if (length)
        buffer_printf(out, "h%08" PRIx32, hash_of(scrubber, text, length));
}

static bool is_listed_exemption(const char *word, size_t length, struct exemptions exemptions)
{
    return (exemptions.library_words && is_library_word(word, length)) ||
           (exemptions.words && is_listed(exemptions.words, word, length));
}

bool is_exempt_word(const char *word, size_t length, struct exemptions exemptions)
{
    return (length <= 2 && strspn(word, DIGITS) >= length) ||
           is_listed(&common_words, word, length) || is_listed_exemption(word, length, exemptions);
}

/* The longest of `affixes` that the word holds, or begins with; else the empty string. */
static const char *find_affix(const char *const *affixes, const char *word, size_t length,
                              bool at_start)
{
    const char *longest = "";
    for (; affixes && *affixes; affixes++) {
        const char *found = memmem(word, length, *affixes, strlen(*affixes));
        if (found && (!at_start || found == word) && strlen(*affixes) > strlen(longest))
            longest = *affixes;
    }
    return longest;
}

static void hash_word(struct scrubber *scrubber, struct buffer *out, const char *word,
                      size_t length, struct exemptions exemptions)
{
    const char *start = find_affix(exemptions.starts, word, length, true);
    const char *part = find_affix(exemptions.parts, word, length, false);
    size_t ending = exemptions.ending ? strlen(exemptions.ending) : 0;
    if (ending && ending <= length && !memcmp(word + length - ending, exemptions.ending, ending))
        part = exemptions.ending;
    if (strlen(start) == length || strlen(part) == length ||
        is_exempt_word(word, length, exemptions)) {
        buffer_append(out, word, length);
        return;
    }
    /* Only the capital tells a call of CUDA's runtime from other words that start with "cuda". */
    const char *joint = !*start ? "h" : isupper((unsigned char)word[strlen(start)]) ? "H" : "_h";
    buffer_printf(out, "%s%s%08" PRIx32 "%s%s", start, joint, hash_of(scrubber, word, length),
                  *part && *part != '_' ? "_" : "", part);
}

/* Returns the length of the user's or host's name that it replaced at `at`, or 0. */
static size_t take_name(const struct scrubber *scrubber, struct buffer *out, const char *at,
                        const char *start, const char *end)
{
    bool starts_word = at == start || !is_letter_or_digit(at[-1]);
    for (size_t length = min_u64(scrubber->name_lengths.count, (size_t)(end - at) + 1); length--;) {
        bool is_whole = starts_word && (at + length == end || !is_letter_or_digit(at[length]));
        if (!scrubber->name_lengths.items[length] || (length < DISTINCTIVE && !is_whole))
            continue;
        uint64_t meaning = hash_get(&scrubber->names, name_key(at, length));
        if (meaning == NAME_OF_USER)
            buffer_printf(out, "user");
        else if (meaning)
            buffer_printf(out, "host%" PRIu64, meaning);
        if (meaning)
            return length;
    }
    return 0;
}

/* Word by word, so that a function is the same alone and after its class, and so is a script in its
 * note and in its frames. */
void scrub_keep(struct scrubber *scrubber, struct buffer *out, const char *text, size_t length,
                struct exemptions exemptions)
{
    for (const char *at = text, *end = text + length; at < end;) {
        size_t word = min_u64(word_span(at, ""), (size_t)(end - at)), taken = 0;
        if (word && scrubber->privacy == PRIVACY_HASHED) {
            hash_word(scrubber, out, at, taken = word, exemptions);
        } else if (word && is_listed_exemption(at, word, exemptions)) {
            /* A user may be called "max", and a container "pytorch". */
            buffer_append(out, at, taken = word);
        } else {
            for (size_t name; taken < max_u64(word, 1); taken += max_u64(name, 1))
                if (!(name = take_name(scrubber, out, at + taken, text, end)))
                    buffer_append(out, at + taken, 1);
        }
        at += taken;
    }
}
