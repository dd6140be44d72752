/* Top's full-screen display and its keys. The terminal is restored at any exit, fatal signal or
 * Ctrl-Z. */
#pragma once

#include "base/text.h"

/* Other keys are their characters. */
enum key {
    KEY_NONE = 256, /* the time is up, or the screen needs drawing again */
    KEY_HANGUP,
    KEY_UP,
    KEY_DOWN,
    KEY_PAGE_UP,
    KEY_PAGE_DOWN,
    KEY_HOME,
    KEY_END,
};

void screen_open(void);
void screen_close(void);
/* Shows as much of `text` as fits, with `footer` on the last line. */
void screen_show(const struct text *text, const char *footer);
int screen_next_key(uint64_t timeout_us);
