/* `cutrace run` and `cutrace lib-path`: finding the recorder, and starting a program with it. Each
 * function returns an exit status. */
#pragma once

enum { EXIT_NOT_EXECUTABLE = 126, EXIT_NOT_FOUND = 127 };

/* Replaces this process with the program, so it returns only if that fails. */
int run_command(char **words);
int lib_path_command(void);
/* Puts the recorder first in LD_PRELOAD, for the programs that this process starts. */
int preload_recorder(void);
/* Says what is wrong with the recorder's variables, if anything is. */
int check_settings(void);
