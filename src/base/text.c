#include "base/text.h"

static void set_attributes(struct text *text, size_t from, size_t to, unsigned attributes)
{
    for (size_t at = from; attributes && at < to; at++)
        *vec_reach(&text->attributes, at) |= (uint8_t)attributes;
}

void text_slice(struct text *text, const struct text *other, size_t from, size_t to)
{
    ASSERT(text != other && from <= to && to <= other->plain.count);
    for (size_t at = from; at < to; at++) {
        *vec_push(&text->plain) = other->plain.items[at];
        set_attributes(text, text->plain.count - 1, text->plain.count, text_attributes(other, at));
    }
}

static void append_lines(struct buffer *out, const char *string)
{
    for (size_t size; *string; string += size) {
        size = max_u64(strcspn(string, "\n"), 1);
        (*string == '\n' ? buffer_append : buffer_printable)(out, string, size);
    }
}

/* Appends the conversion that starts at `format`, and returns its length. */
static size_t convert(struct text *text, const char *format, va_list *arguments)
{
    size_t length = 2 + strspn(format + 1, "-+ #0123456789.*hlz");
    if (format[1] == 's') { /* most are, and a report may name 100,000 sites */
        append_lines(&text->plain, va_arg(*arguments, const char *));
        return length;
    }
    AUTO_FREE struct buffer pattern = {0}, string = {0};
    for (size_t i = 0; i < length; i++) {
        if (format[i] == '*')
            buffer_printf(&pattern, "%d", va_arg(*arguments, int));
        else
            *vec_push(&pattern) = (uint8_t)format[i];
    }
    const char *one = buffer_string(&pattern);
    char kind = format[length - 1];
    ASSERT(kind && strchr("%psfgcdiuxXo", kind));
    if (kind == '%') {
        buffer_append(&text->plain, "%", 1);
    } else if (kind == 'p') {
        const struct text *other = va_arg(*arguments, const struct text *);
        text_slice(text, other, 0, other->plain.count);
    } else if (kind == 's') {
        buffer_printf(&string, one, va_arg(*arguments, const char *));
        append_lines(&text->plain, buffer_string(&string));
    } else if (kind == 'f' || kind == 'g') { // NOLINT(bugprone-branch-clone): the types differ
        buffer_printf(&text->plain, one, va_arg(*arguments, double));
    } else if (strpbrk(one, "lz")) {
        buffer_printf(&text->plain, one, va_arg(*arguments, uint64_t));
    } else {
        buffer_printf(&text->plain, one, va_arg(*arguments, int));
    }
    return length;
}

void text_add_list(struct text *text, enum style style, const char *format, va_list arguments)
{
    size_t start = text->plain.count, brace = SIZE_MAX;
    va_list rest;
    va_copy(rest, arguments);
    for (size_t length; *format; format += length) {
        size_t end = text->plain.count;
        length = 1;
        if (*format == '%') {
            length = convert(text, format, &rest);
        } else if (*format == '\t') {
            set_attributes(text, end, end + 1, TEXT_COLUMN);
        } else if (*format == '{' && format[1] != '{') {
            brace = end;
        } else if (*format == '}' && brace != SIZE_MAX) {
            /* A column's padding is no part of its figure. */
            while (brace < end && text->plain.items[brace] == ' ')
                brace++;
            while (brace < end && text->plain.items[end - 1] == ' ')
                end--;
            set_attributes(text, brace, end, TEXT_NO_BREAK);
            brace = SIZE_MAX;
        } else {
            *vec_push(&text->plain) = (uint8_t)*format;
            length += *format == '{';
        }
    }
    va_end(rest);
    ASSERT(brace == SIZE_MAX);
    for (size_t at = start; at < text->plain.count; at++)
        if (!(text_attributes(text, at) & TEXT_STYLE_MASK))
            set_attributes(text, at, at + 1, text->plain.items[at] == '\n' ? STYLE_PLAIN : style);
}

void text_styled(struct text *text, enum style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_add_list(text, style, format, arguments);
    va_end(arguments);
}

void text_step(struct text *text, const char *name)
{
    size_t start = text->plain.count;
    text_add(text, "-> %s", name);
    set_attributes(text, start, start + strlen("-> "), TEXT_NO_BREAK);
    set_attributes(text, start, start + 1, TEXT_STEP);
}

void text_capitals(struct text *text, enum style style, const char *string)
{
    for (; *string; string++) /* toupper would follow the job's locale */
        text_styled(text, style, "%c", *string >= 'a' && *string <= 'z' ? *string ^ 0x20 : *string);
}

struct buffer text_take_plain(struct text *text)
{
    vec_free(&text->attributes);
    return text->plain;
}

const char *text_string(const struct text *text)
{
    /* The terminator lies beyond the contents, so they do not change. */
    return text->plain.count ? buffer_string((struct buffer *)&text->plain) : "";
}

void text_free(struct text *text)
{
    vec_free(&text->plain);
    vec_free(&text->attributes);
}

struct text *text_list_add(text_list *list)
{
    size_t end = list->count;
    return vec_reach(list, end);
}

void text_list_free(text_list *list)
{
    vec_each (text, list)
        text_free(text);
    vec_free(list);
}
