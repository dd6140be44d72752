/* Prints the name that a report gives each operator symbol on standard input. */
#include "core/stacks/naming.h"

#include <stdio.h>

int main(void)
{
    char symbol[256];
    while (fgets(symbol, sizeof symbol, stdin))
        printf("%.*s\n", (int)operator_name_length(symbol, strcspn(symbol, "\n")), symbol);
    return 0;
}
