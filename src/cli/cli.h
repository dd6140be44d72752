/* The command line. commands.c describes each command and option once, and the parser, the help,
 * the manual page and the shell's completion are all made from that. */
#pragma once

#include "tools/output/print.h"

#include <stdio.h>

struct cli_option {
    const char *name;  /* without its dashes; NULL ends a list */
    const char *value; /* its placeholder, such as FILE; NULL for a switch */
    const char *help;  /* NULL if it has no line of its own there */
    char letter;       /* its short form, or 0 */
    bool is_hidden;    /* completion does not offer it */

    /* Where the value goes. An option has one of these. */
    bool *flag;
    const char **text;
    const char *variable; /* in the environment */
    uint64_t *number;
    bool (*read)(const char *value); /* stores it, or returns false */

    /* For a number: how it is written, and its range. A `most` of 0 sets no limit. */
    bool (*parse)(const char *value, uint64_t *number);
    uint64_t least, most;

    const char *takes;        /* for "--NAME takes ..., not ..."; NULL if `read` says why itself */
    const char *const *words; /* values to complete and to suggest */
    size_t word_count;
};

struct command {
    const char *name;            /* NULL ends the table */
    const char *purpose, *usage; /* the usage and the examples are what follows "cutrace " */
    /* The paragraphs of its help before and after the options. */
    const char *before[2], *after, *examples[2];
    const struct cli_option *options;
    /* It starts a program, which keeps its own options and the signals that cutrace was given. */
    bool starts_program;
    const char *placeholder;     /* NULL, or what shows that the operands are such a program */
    int (*run)(char **operands); /* they end with NULL; returns the exit status */
};

extern const struct command commands[];

enum { PARSED_HELP = -1 };

/* Stores the options of `argv`, and leaves the operands from optind on. Returns EXIT_DONE,
 * PARSED_HELP, or the status of a mistake that it has reported. */
int options_parse(const struct command *command, int argc, char **argv);

/* Of one command, or with NULL the list of them all. */
void help_print(FILE *out, const struct command *command);
/* The commands' part of the manual page, in roff. */
void help_print_roff(void);
/* For completion.bash: each option of `command` as a line "--NAME PLACEHOLDER WORD...", or with
 * NULL each command's name. */
void help_print_words(const struct command *command);
