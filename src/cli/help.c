/* The table of commands as help, as roff for the manual page, and as words for completion. */
#include "cli/cli.h"
#include "tools/output/render.h"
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

static void add_usage(struct text *out, const char *usage)
{
    text_styled(out, STYLE_HEADING, "usage:");
    text_add(out, " cutrace %s\n\n", usage);
}

static void add_example(struct text *out, const char *example)
{
    text_styled(out, STYLE_HEADING, "example:");
    text_styled(out, STYLE_COMMAND, " cutrace %s\n", example);
}

static void add_overview(struct text *out)
{
    size_t width = 0;
    for (const struct command *command = commands; command->name; command++)
        width = max_u64(width, strlen(command->name));
    text_add(out, "cutrace: a flight recorder for GPU memory\n\n");
    add_usage(out, "COMMAND [options]");
    for (const struct command *command = commands; command->name; command++)
        text_add(out, "  %-*s  \t%s\n", (int)width, command->name, command->purpose);
    text_add(
        out,
        "\nSee cutrace help COMMAND, or man cutrace. cutrace --version prints the version.\n\n");
    add_example(out, "run -- python train.py");
    add_example(out, "report");
}

static void add_command(struct text *out, const struct command *command)
{
    size_t width = 0;
    for (const struct cli_option *option = command->options; option->name; option++)
        width = max_u64(width, option->help ? strlen(term_of(option).text) : 0);
    add_usage(out, command->usage);
    for (size_t i = 0; i < COUNT_OF(command->before) && command->before[i]; i++)
        text_add(out, "%s\n\n", command->before[i]);
    for (const struct cli_option *option = command->options; option->name; option++)
        if (option->help)
            text_add(out, "  %-*s  \t%s\n", (int)width, term_of(option).text, option->help);
    if (width)
        text_add(out, "\n");
    if (command->after)
        text_add(out, "%s\n\n", command->after);
    for (size_t i = 0; i < COUNT_OF(command->examples) && command->examples[i]; i++)
        add_example(out, command->examples[i]);
}

void help_print(FILE *out, const struct command *command)
{
    CLEANUP(text_free) struct text text = {0};
    AUTO_FREE struct buffer shown = {0};
    size_t width = terminal_size(fileno(out)).columns;
    if (command)
        add_command(&text, command);
    else
        add_overview(&text);
    render_text(&shown, &text, isatty(fileno(out)) ? min_u64(width, WIDEST_HELP) : width,
                terminal_takes_colour(fileno(out)));
    fputs(buffer_string(&shown), out);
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
