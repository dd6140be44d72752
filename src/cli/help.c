/* The table of commands as help, as roff for the manual page, and as words for completion. */
#include "cli/cli.h"
#include "tools/output/colour.h"
#include "tools/output/fit.h"
#include "tools/output/terminal.h"

#include <unistd.h>

enum { WIDEST_HELP = 100 }; /* on a terminal, since longer lines are hard to read */

struct term {
    char text[64];
};

/* "-o, --output FILE" */
static struct term term_of(const struct cli_option *option)
{
    struct term term;
    int at = option->letter ? snprintf(term.text, sizeof term.text, "-%c, ", option->letter) : 0;
    snprintf(term.text + at, sizeof term.text - (size_t)at, "--%s%s%s", option->name,
             option->value ? " " : "", option->value ? option->value : "");
    return term;
}

static void append_overview(struct buffer *out)
{
    size_t width = 0;
    for (const struct command *command = commands; command->name; command++)
        width = max_u64(width, strlen(command->name));
    buffer_printf(out, "cutrace: a flight recorder for GPU memory\n\n"
                       "usage: cutrace COMMAND [options]\n\n");
    for (const struct command *command = commands; command->name; command++)
        buffer_printf(out, "  %-*s  %s\n", (int)width, command->name, command->purpose);
    buffer_printf(out, "\nSee cutrace help COMMAND, or man cutrace. cutrace --version prints the "
                       "version.\n\n"
                       "example: cutrace run -- python train.py\n"
                       "example: cutrace report\n");
}

static void append_command(struct buffer *out, const struct command *command)
{
    size_t width = 0;
    for (const struct cli_option *option = command->options; option->name; option++)
        width = max_u64(width, option->help ? strlen(term_of(option).text) : 0);
    buffer_printf(out, "usage: cutrace %s\n\n", command->usage);
    for (size_t i = 0; i < COUNT_OF(command->before) && command->before[i]; i++)
        buffer_printf(out, "%s\n\n", command->before[i]);
    for (const struct cli_option *option = command->options; option->name; option++)
        if (option->help)
            buffer_printf(out, "  %-*s  %s\n", (int)width, term_of(option).text, option->help);
    if (width)
        buffer_printf(out, "\n");
    if (command->after)
        buffer_printf(out, "%s\n\n", command->after);
    for (size_t i = 0; i < COUNT_OF(command->examples) && command->examples[i]; i++)
        buffer_printf(out, "example: cutrace %s\n", command->examples[i]);
}

void help_print(FILE *out, const struct command *command)
{
    struct buffer text = {0}, fitted = {0}, coloured = {0};
    size_t width = terminal_size(fileno(out)).columns;
    if (command)
        append_command(&text, command);
    else
        append_overview(&text);
    fit_text(&fitted, buffer_string(&text),
             isatty(fileno(out)) ? min_u64(width, WIDEST_HELP) : width);
    colour_text(&coloured, buffer_string(&fitted));
    fputs(buffer_string(terminal_takes_colour(fileno(out)) ? &coloured : &fitted), out);
    vec_free(&text);
    vec_free(&fitted);
    vec_free(&coloured);
}

/* Prints `format`, which is roff, with each % replaced by the next string, escaped. */
static void roff(const char *format, const char *first, const char *second)
{
    for (const char *text = first; *format; format++) {
        if (*format != '%') {
            putchar(*format);
            continue;
        }
        for (; *text; text++) {
            const char *escape = *text == '\\'   ? "\\e"
                                 : *text == '-'  ? "\\-"
                                 : *text == '\'' ? "\\(aq"
                                                 : NULL;
            escape ? fputs(escape, stdout) : putchar(*text);
        }
        text = second;
    }
}

void help_print_roff(void)
{
    static const char term[] = ".TP\n\\fB%\\fR\n\\&%\n", paragraph[] = ".PP\n\\&%\n";
    for (const struct command *command = commands; command->name; command++)
        roff(term, command->name, command->purpose);
    puts(".SH COMMANDS");
    for (const struct command *command = commands; command->name; command++) {
        roff(".SS %\n.PP\n\\fBcutrace %\\fR\n", command->name, command->usage);
        for (size_t i = 0; i < COUNT_OF(command->before) && command->before[i]; i++)
            roff(paragraph, command->before[i], "");
        for (const struct cli_option *option = command->options; option->name; option++)
            if (option->help)
                roff(term, term_of(option).text, option->help);
        if (command->after)
            roff(paragraph, command->after, "");
        puts(".PP");
        for (size_t i = 0; i < COUNT_OF(command->examples) && command->examples[i]; i++)
            roff(".RS 4\n.nf\n$ cutrace %\n.fi\n.RE\n", command->examples[i], "");
    }
}

void help_print_words(const struct command *command)
{
    if (!command) {
        for (command = commands; command->name; command++)
            puts(command->name);
        return;
    }
    for (const struct cli_option *option = command->options; option->name; option++) {
        const char *value = option->value ? option->value : "";
        if (option->is_hidden)
            continue;
        if (option->letter)
            printf("-%c %s\n", option->letter, value);
        printf("--%s %s", option->name, value);
        for (size_t i = 0; i < option->word_count; i++)
            printf(" %s", option->words[i]);
        putchar('\n');
    }
}
