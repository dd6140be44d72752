/* The settings in force in this process. A bad value gets one line and the default. */
#pragma once

#include "trace/settings.h"

struct settings {
    char *_Atomic folder; /* absolute; the writer may replace another user's, and frees neither */
    uint64_t size;
};

/* Silent and cheap, for hooks that run before recording starts. */
bool settings_allow(enum part part);
struct settings settings_read(void);
