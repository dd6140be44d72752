/* What is kept of the names that a programmer chose for functions, ranges and packages. None of
 * these shapes has room for a path, a URL or an address. */
#include "tools/bundle/scrub.h"

#include "core/stacks/naming.h"

#include <ctype.h>

#define OPERATORS "at::_ops::"
#define OUT "_out"

/* Longer ones are data, and may be the start of a path that was cut short. */
enum { LONGEST_RANGE = 64, DIGITS_OF_AN_ID = 8 };

/* Keeps a text that `has_shape`, unless an address could hide in it. */
static void keep_or_replace(struct scrubber *scrubber, struct buffer *out, const char *text,
                            bool has_shape, struct exemptions exemptions)
{
    if (has_shape && !may_hold_address(text, strlen(text)))
        scrub_keep(scrubber, out, text, strlen(text), exemptions);
    else
        scrub_replace(scrubber, out, text, strlen(text));
}

/* "f", "<lambda>", or such words with dots between, of which the last is the function. */
static bool is_python_name(const char *text, const char *function)
{
    for (const char *at = text;; at++) {
        size_t length = word_span(at + (*at == '<'), "");
        if (!length || isdigit((unsigned char)*at) || (*at == '<' && at[length + 1] != '>'))
            return false;
        if (strcmp(at, function) == 0 && !strchr(at, '.'))
            return !at[length + (*at == '<' ? 2 : 0)];
        at += length + (*at == '<' ? 2 : 0);
        if (*at != '.')
            return false;
    }
}

void scrub_function(struct scrubber *scrubber, struct buffer *out, const char *text,
                    const char *file, const char *function)
{
    struct exemptions exemptions = {source_is_public(file),
                                    .ending = known_function_ending(file, function)};
    keep_or_replace(scrubber, out, text, is_python_name(text, function), exemptions);
}

/* As a demangler prints it. Only what the recorder cut short has dots. */
static bool is_symbol(const char *text)
{
    for (const char *at = text; *(at += word_span(at, " <>()[]{},*&~#$=+-!"));) {
        if (starts_with(at, "::") && !isdigit((unsigned char)at[2]))
            at += 2;
        else if (*at == ':' && at - text >= 4 && starts_with(at - 4, "[abi:"))
            at++;
        else
            return strcmp(at, "...") == 0 || strcmp(at, ":...") == 0;
    }
    return true;
}

/* Goes by the symbol alone, since a snapshot names no binary and a library may be linked
 * statically. */
static bool symbol_is_public(const char *text)
{
    static const char *const starts[] = {"at::", "c10::", "torch::", "std::", "cuda", "_Py"};
    text += starts_with(text, "void ") ? strlen("void ") : 0;
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (starts_with(text, starts[i]))
            return true;
    return false;
}

void scrub_symbol(struct scrubber *scrubber, struct buffer *out, const char *text)
{
    struct exemptions exemptions = {symbol_is_public(text), symbol_starts, .parts = symbol_parts};
    if (!is_symbol(text) || may_hold_address(text, strlen(text))) {
        scrub_replace(scrubber, out, text, strlen(text));
        return;
    }
    /* Reports leave out an operator's overload, so the list of words need not have them. */
    if (scrubber->privacy == PRIVACY_HASHED && starts_with(text, OPERATORS)) {
        const char *name = text + strlen(OPERATORS);
        size_t length = word_span(name, "");
        size_t kept = operator_name_length(name, length);
        scrub_keep(scrubber, out, text, strlen(OPERATORS) + kept, exemptions);
        text = name + length;
        /* The rules that go by "cat" do not take "cat_out" for it. */
        if (length >= kept + strlen(OUT) && starts_with(text - strlen(OUT), OUT))
            buffer_printf(out, OUT);
    }
    scrub_keep(scrubber, out, text, strlen(text), exemptions);
}

/* "aten::mul mylib::rope", of which only the first is PyTorch's. */
void scrub_operators(struct scrubber *scrubber, struct buffer *out, const char *text)
{
    for (size_t length; (length = strcspn(text, " ")); text += length + (text[length] == ' ')) {
        AUTO_FREE char *name = memory_printf("%.*s", (int)length, text);
        keep_or_replace(scrubber, out, name, is_symbol(name),
                        (struct exemptions){.library_words = starts_with(name, "aten::")});
        buffer_printf(out, "%s", text[length] ? " " : "");
    }
}

/* Words with blanks or dashes between, and no piece of a UUID or of a key. */
static bool is_plain_range(const char *text)
{
    size_t length = word_span(text, " -");
    if (text[length] || length > LONGEST_RANGE)
        return false;
    for (const char *at = text; *at; at++)
        if (strspn(at, HEX_DIGITS) >= DIGITS_OF_AN_ID)
            return false;
    return true;
}

void scrub_range(struct scrubber *scrubber, struct buffer *out, const char *text)
{
    keep_or_replace(scrubber, out, text, is_plain_range(text), (struct exemptions){0});
}

/* NVIDIA's have one distribution for each CUDA, as in "nvidia-cublas-cu12". */
bool package_is_public(const char *name)
{
    size_t length = strlen(name), tag = strlen("-cu12");
    if (length > tag && starts_with(name + length - tag, "-cu1") &&
        isdigit((unsigned char)name[length - 1]))
        length -= tag;
    return is_listed(&public_packages, name, length);
}

void scrub_package(struct scrubber *scrubber, struct buffer *out, const char *text)
{
    if (package_is_public(text))
        buffer_append(out, text, strlen(text));
    else
        keep_or_replace(scrubber, out, text, !text[word_span(text, "-")], (struct exemptions){0});
}
