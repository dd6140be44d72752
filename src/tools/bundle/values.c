/* What is kept of versions, settings and what the driver says of a GPU. */
#include "tools/bundle/scrub.h"

#include <ctype.h>
#include <inttypes.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define BETWEEN_VERSIONS " and "
#define BETWEEN_SETTINGS " ,:=[]>"

/* Whether each run of letters is listed, or no longer than `short_run`. */
static bool has_only_words(const char *text, size_t length, struct word_list *list,
                           size_t short_run)
{
    for (size_t at = 0, run; at < length; at += max_u64(run, 1)) {
        run = min_u64(strspn(text + at, LETTERS), length - at);
        if (run > short_run && !is_listed(list, text + at, run))
            return false;
    }
    return true;
}

/* "2.5.1", "3.13.0rc2" or "0.4.dev0". */
static bool is_release(const char *text, size_t length)
{
    static struct word_list stages = {.words = "a b dev post rc t "};
    return isdigit((unsigned char)*text) && strspn(text, DIGITS LETTERS ".!") >= length &&
           has_only_words(text, length, &stages, 0);
}

/* "cpu", or a CUDA release as in "cu130". */
static bool is_public_local_version(const char *local)
{
    return strcmp(local, "cpu") == 0 || (starts_with(local, "cu") && strlen(local) <= 5 &&
                                         !local[2 + strspn(local + 2, DIGITS)]);
}

/* "git1a2b3c" or "1a2b3c.nv24.1". No domain ends in a digit. */
static bool is_plain_local_version(const char *local)
{
    const char *dot = strrchr(local, '.');
    return !local[word_span(local, ".")] && (!dot || strpbrk(dot, DIGITS)) &&
           !may_hold_address(local, strlen(local));
}

static void scrub_version(struct scrubber *scrubber, struct buffer *out, const char *text)
{
    size_t release = strcspn(text, "+");
    if (!is_release(text, release)) {
        scrub_replace(scrubber, out, text, strlen(text));
        return;
    }
    const char *local = text + release + (text[release] == '+');
    buffer_append(out, text, (size_t)(local - text));
    if (is_public_local_version(local))
        buffer_append(out, local, strlen(local));
    else if (scrubber->privacy != PRIVACY_HASHED && is_plain_local_version(local))
        scrub_keep(scrubber, out, local, strlen(local), (struct exemptions){0});
    else
        scrub_replace(scrubber, out, local, strlen(local));
}

void scrub_versions(struct scrubber *scrubber, struct buffer *out, const char *text)
{
    AUTO_FREE char *copy = memory_strdup(text);
    char *version = copy;
    for (char *next; (next = strstr(version, BETWEEN_VERSIONS));) {
        *next = '\0';
        scrub_version(scrubber, out, version);
        buffer_printf(out, BETWEEN_VERSIONS);
        version = next + strlen(BETWEEN_VERSIONS);
    }
    scrub_version(scrubber, out, version);
}

/* CUDA_VISIBLE_DEVICES may give only the start of a UUID. */
static void alias_uuid(struct scrubber *scrubber, struct buffer *out, const char *text,
                       size_t length)
{
    size_t start = min_u64(length, strlen("GPU-01234567"));
    if (length)
        buffer_printf(out, "GPU-%" PRIu64, alias_number(&scrubber->gpus, text, start));
}

void scrub_uuid(struct scrubber *scrubber, struct buffer *out, const char *text)
{
    alias_uuid(scrubber, out, text, strlen(text));
}

/* "128", "-1", ".75" or "50%". */
static bool is_number(const char *text, size_t length)
{
    const char *at = text + (*text == '-');
    at += strspn(at, DIGITS);
    at += *at == '.' ? 1 + strspn(at + 1, DIGITS) : 0;
    return at + (*at == '%') == text + length;
}

/* Field by field, so that an option of a later PyTorch does not take the known ones with it. */
void scrub_setting(struct scrubber *scrubber, struct buffer *out, const char *text)
{
    if (text[word_span(text, BETWEEN_SETTINGS ".%-")] || strstr(text, "::")) {
        scrub_replace(scrubber, out, text, strlen(text));
        return;
    }
    for (size_t length; *text; text += length) {
        length = strcspn(text, BETWEEN_SETTINGS);
        if (!length || is_number(text, length) || is_listed(&setting_words, text, length))
            buffer_append(out, text, length += !length);
        else if (starts_with(text, "GPU-") || starts_with(text, "MIG-"))
            alias_uuid(scrubber, out, text, length);
        else
            scrub_replace(scrubber, out, text, length);
    }
}

/* Listed words and model numbers, as in "NVIDIA A100-SXM4-40GB MIG 1g.5gb". */
void scrub_gpu_name(struct scrubber *scrubber, struct buffer *out, const char *text)
{
    if (text[strspn(text, DIGITS LETTERS " ().+-")] || may_hold_address(text, strlen(text))) {
        scrub_replace(scrubber, out, text, strlen(text));
        return;
    }
    for (size_t length; *text; text += length) {
        length = strcspn(text, " ");
        if (has_only_words(text, length, &gpu_words, 2))
            buffer_append(out, text, length += !length);
        else
            scrub_replace(scrubber, out, text, length);
    }
}

void scrub_build_id(struct scrubber *scrubber, struct buffer *out, const char *text)
{
    if (text[strspn(text, HEX_DIGITS)])
        scrub_replace(scrubber, out, text, strlen(text));
    else
        buffer_append(out, text, strlen(text));
}
