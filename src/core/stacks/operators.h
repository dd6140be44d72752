/* ATen operators by the names that users know. Their symbols join the name and the overload with
 * an underscore (div_Tensor, to_dtype), and names have underscores too (native_layer_norm). */
#pragma once

#include "base/memory.h"

/* How many of the first `length` characters of `symbol` are the operator's name. An overload that
 * is not known here stays on. */
size_t operator_name_length(const char *symbol, size_t length);
