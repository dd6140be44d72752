/* Reads a command's options as its table describes them, and explains mistakes. */
#include "cli/cli.h"

#include <getopt.h>

/* getopt_long returns this plus its row for an option with no letter. */
enum { FIRST_ROW = 256 };

static int code_of(const struct command *command, const struct cli_option *option)
{
    return option->letter ? option->letter : FIRST_ROW + (int)(option - command->options);
}

static int refuse_option(const struct command *command, const char *word)
{
    AUTO_FREE char *name = memory_strdup(word + strspn(word, "-"));
    name[strcspn(name, "=")] = '\0';
    struct suggestion near = {.typed = name};
    for (const struct cli_option *option = command->options; option->name; option++)
        suggestion_consider(&near, option->name);
    suggestion_consider(&near, "help");
    if (near.best)
        return print_error("%s has no option %s; did you mean --%s?", command->name, word,
                           near.best);
    return print_error("%s has no option %s; see cutrace %s --help", command->name, word,
                       command->name);
}

static int refuse_value(const struct cli_option *option, const char *value)
{
    struct suggestion near = {.typed = value};
    if (!option->takes)
        return EXIT_BAD_INPUT;
    for (size_t i = 0; i < option->word_count; i++)
        suggestion_consider(&near, option->words[i]);
    if (near.best)
        return print_error("--%s takes %s, not \"%s\"; did you mean %s?", option->name,
                           option->takes, value, near.best);
    return print_error("--%s takes %s, not \"%s\"", option->name, option->takes, value);
}

static bool store(const struct cli_option *option, const char *value)
{
    ASSERT(!option->flag != !option->value);
    if (option->flag)
        *option->flag = true;
    else if (option->text)
        *option->text = value;
    else if (option->variable)
        setenv(option->variable, value, 1);
    else if (option->number)
        return option->parse(value, option->number) && *option->number >= option->least &&
               (!option->most || *option->number <= option->most);
    else
        return option->read(value);
    return true;
}

/* Acts on what getopt_long returned for `word`. */
static int take(const struct command *command, int code, const char *word)
{
    if (code == 'h')
        return PARSED_HELP;
    if (code == ':')
        return print_error("%s needs a value; see cutrace %s --help", word, command->name);
    for (const struct cli_option *option = command->options; option->name; option++)
        if (code == code_of(command, option))
            return store(option, optarg) ? EXIT_DONE : refuse_value(option, optarg);
    return refuse_option(command, word);
}

/* The argument that getopt_long is about to read, which it may move. */
static const char *next_option_word(int argc, char **argv)
{
    for (int i = optind; i < argc; i++)
        if (argv[i][0] == '-' && argv[i][1])
            return argv[i];
    return "";
}

static bool has_program(const struct command *command, char **argv)
{
    return command->starts_program ||
           (command->placeholder && any_word_has(argv, command->placeholder));
}

int options_parse(const struct command *command, int argc, char **argv)
{
    AUTO_FREE VEC(struct option) names = {0};
    AUTO_FREE struct buffer letters = {0};
    buffer_printf(&letters, "%s:h", has_program(command, argv) ? "+" : "");
    for (const struct cli_option *option = command->options; option->name; option++) {
        *vec_push(&names) =
            (struct option){option->name, option->value ? required_argument : no_argument, NULL,
                            code_of(command, option)};
        if (option->letter)
            buffer_printf(&letters, "%c%s", option->letter, option->value ? ":" : "");
    }
    *vec_push(&names) = (struct option){"help", no_argument, NULL, 'h'};
    *vec_push(&names) = (struct option){0};
    int status = EXIT_DONE;
    while (status == EXIT_DONE) {
        const char *word = next_option_word(argc, argv);
        int code = getopt_long(argc, argv, buffer_string(&letters), names.items, NULL);
        if (code == -1)
            break;
        status = take(command, code, word);
    }
    return status;
}
