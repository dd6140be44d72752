/* Prints the kind of advice for a trace, then each setting and its margin. With "blocks" it reads
 * the trace as one that does not hold the sizes asked for.
 * usage: advice TRACE EVENT_BUDGET [blocks] */
#include "tools/whatif/advice.h"

#include <inttypes.h>
#include <stdio.h>

void memory_exhausted(void)
{
    abort();
}

int main(int argc, char **argv)
{
    static const char *const kinds[] = {
        [ADVICE_NOT_TRIED] = "not-tried",       [ADVICE_UNCERTAIN] = "uncertain",
        [ADVICE_GETS_FURTHER] = "gets-further", [ADVICE_FITS] = "fits",
        [ADVICE_DOES_NOT_FIT] = "does-not-fit",
    };
    struct trace trace;
    struct advice advice;
    if (argc < 3 || trace_load(&trace, argv[1], NULL))
        return 2;
    vec_each (note, &trace.catalog.notes)
        if (argc > 3 && strcmp(note->key, NOTE_REQUESTS) == 0)
            *note->key = '\0';
    advice_seek(&advice, &trace, strtoull(argv[2], NULL, 10));
    puts(kinds[advice.kind]);
    vec_each (setting, &advice.settings)
        printf("%s %" PRIu64 "\n", buffer_string(&setting->conf), setting->margin);
    advice_free(&advice);
    trace_close(&trace);
    return 0;
}
