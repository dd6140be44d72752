/* Defines the names that the recorder exports for PyTorch. They are looked up, and never called. */
#include "recorder/hooks/hook_table.h"

#define DEFINE(symbol, lookup_name, version, handler) \
    void symbol(void)                                 \
    {                                                 \
    }
TORCH_HOOKS(DEFINE)
