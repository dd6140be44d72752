/* ATen operators by the names that users know. Their symbols join the name and the overload with
 * an underscore (div_Tensor, to_dtype), and names have underscores too (native_layer_norm). */
#include "core/stacks/naming.h"

#include <ctype.h>

/* The endings that lowercase overloads are made of. Any capitalized word starts an overload too. */
static const char overloads[] =
    "_out _grad_input _output _output_mask _vec _memory_format _dtype _dtype_layout _device _other "
    "_int _ints _using_ints _using_names _intlist _float _scalar _self_scalar _other_scalar "
    "_n_scalar _x_scalar _self _src _value _two _dim _dims _dimname _names _with_names _values "
    "_stable _unary _dim_max _dim_min _correction _decimals _generator _low _start _step _m _from "
    "_to _out_mode _padding _padding_idx _no_stats _tensor_lr _input _data _sizes _sections _array "
    "_indexing _center _periodic _alpha _beta _source _deprecated _bin_ct _bins_tensor _msg _dx _x "
    "_atol_rtol_float _atol_rtol_tensor _ord_str _str_ord _p_str _result _eigenvalues _p _all "
    "_value_reduce _named_out_dim _int_bins _rcond_tensor _tol_tensor _tensor_indices_or_sections "
    "_crow_col_value _ccol_row_value _comp_plain_value";

/* Endings of whole names, which only look like an overload. */
static const char name_endings[] =
    "backward_data set_data xla_data along_dim batch_dim except_dim dense_dim sparse_dim "
    "unique_dim with_dims grid_generator backward_input _copy_from refine_names resize_output "
    "is_set_to broadcast_to align_to with_sizes assert_scalar optional_intlist filled_intlist "
    "get_values matrix_H numpy_T _cast_Byte _cast_Char _cast_Double _cast_Float _cast_Half "
    "_cast_Int _cast_Long _cast_Short polynomial_p";

/* The length of the longest of the space-separated `endings` that `symbol` ends with, or 0. */
static size_t longest_ending(const char *symbol, size_t length, const char *endings)
{
    size_t longest = 0;
    for (size_t size; (size = strcspn(endings, " ")); endings += size + (endings[size] == ' '))
        if (size > longest && size <= length && memcmp(symbol + length - size, endings, size) == 0)
            longest = size;
    return longest;
}

static size_t capitalized_overload(const char *symbol, size_t length)
{
    for (size_t at = 1; at + 1 < length; at++)
        if (symbol[at] == '_' && isupper((unsigned char)symbol[at + 1]))
            return length - at;
    return 0;
}

size_t operator_name_length(const char *symbol, size_t length)
{
    while (!longest_ending(symbol, length, name_endings)) {
        size_t overload = capitalized_overload(symbol, length);
        if (!overload)
            overload = longest_ending(symbol, length, overloads);
        if (!overload || overload == length)
            break;
        length -= overload;
    }
    return length;
}

/* A call through torch.ops, as in a compiled graph, has no frame of the first kind. */
static const struct {
    const char *start, *end;
} operator_symbols[] = {
    {"at::_ops::", "::call"},
    {"at::_ops::", "::redispatch"},
    {"at::meta::structured_", "::meta"},
    {"at::(anonymous namespace)::wrapper_CUDA_", ""},
    /* Here an overload would come first, and could not be told from the name. */
    {"at::(anonymous namespace)::(anonymous namespace)::wrapper_CUDA__", ""},
};

const char *operator_in_symbol(const char *symbol, size_t *length)
{
    for (size_t i = 0; starts_with(symbol, "at::") && i < COUNT_OF(operator_symbols); i++) {
        if (!starts_with(symbol, operator_symbols[i].start))
            continue;
        const char *name = symbol + strlen(operator_symbols[i].start), *end = name;
        while (isalnum((unsigned char)*end) || *end == '_')
            end++;
        if (end > name && strcmp(end, operator_symbols[i].end) == 0) {
            *length = (size_t)(end - name);
            return name;
        }
    }
    return NULL;
}
