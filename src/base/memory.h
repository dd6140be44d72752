/* What nearly every file needs: heap memory, growable arrays, and helpers for integers and strings.
 * Allocation never returns NULL. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* For what runs in the job at every tensor. The linker packs these into a few pages, since between
 * two tensors the job pushes them out of the processor's caches. */
#define HOT __attribute__((hot))
/* Likewise, for the variables that such code reads and seldom writes. */
#define HOT_DATA __attribute__((section(".hot_data")))
/* Inlines all that a function calls, for the code that nearly every event takes. The processor
 * predicts only the last 16 or 32 returns, so each level of calls in a hook also costs the job a
 * wrong prediction on its way back out. */
#define FLATTEN __attribute__((flatten))
#define NOINLINE __attribute__((noinline))
/* For code that reads memory which is not ours, or that runs before a sanitizer has started. */
#define UNSANITIZED __attribute__((no_sanitize("address", "thread")))
/* Any other model goes through the loader, which may allocate or take its lock. */
#define PER_THREAD __attribute__((tls_model("initial-exec"))) _Thread_local

/* States an invariant. Only test builds check it, since the recorder must never end a job. */
#ifdef CUTRACE_CHECKED
#define ASSERT(condition) ((condition) ? (void)0 : __builtin_trap())
#else
#define ASSERT(condition) ((void)sizeof(!(condition)))
#endif

/* For a struct that is filled in far from where it is declared. GCC then refuses an initializer
 * that goes by position, even {0}, since its values would go astray if the fields were reordered.
 */
#if defined(__GNUC__) && !defined(__clang__)
#define NAMED_FIELDS __attribute__((designated_init))
#else
#define NAMED_FIELDS
#endif

#define UNUSED __attribute__((unused))
#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* A quantity that the trace cannot tell. */
#define UNKNOWN UINT64_MAX

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

/* Each binary defines this: the CLI exits, the recorder stops recording. */
_Noreturn void memory_exhausted(void);

void *memory_zeroed(size_t size);
/* Zeroes only the first `zeroed` bytes, for a large array of which little may be used. */
void *memory_partly_zeroed(size_t size, size_t zeroed);
char *memory_strdup(const char *text);
__attribute__((format(printf, 1, 0))) char *memory_format(const char *format, va_list arguments);
void *memory_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);
/* As printf, into a new string. */
__attribute__((format(printf, 1, 2))) char *memory_printf(const char *format, ...);

#define VEC(type)               \
    struct {                    \
        type *items; /*NOLINT*/ \
        size_t count, capacity; \
    }

#define vec_reserve(vec, wanted)                                                                 \
    ((wanted) > (vec)->capacity                                                                  \
         ? (void)((vec)->items =                                                                 \
                      memory_grow((vec)->items, &(vec)->capacity, wanted, sizeof *(vec)->items)) \
         : (void)0)

/* Appends an uninitialized item and returns its address. */
#define vec_push(vec) (vec_reserve(vec, (vec)->count + 1), &(vec)->items[(vec)->count++])

/* Returns the address of item `index`, growing the array with zeroed items to reach it. */
#define vec_reach(vec, index)                                                    \
    ((index) >= (vec)->count                                                     \
         ? (vec_reserve(vec, (size_t)(index) + 1),                               \
            memset((vec)->items + (vec)->count, 0,                               \
                   ((size_t)(index) + 1 - (vec)->count) * sizeof *(vec)->items), \
            (vec)->count = (size_t)(index) + 1, &(vec)->items[index])            \
         : &(vec)->items[index])

#define vec_each(item, vec)                                \
    for (__typeof__ (&*(vec)->items)(item) = (vec)->items; \
         (vec)->count && (item) < (vec)->items + (vec)->count; (item)++)

#define vec_sort(vec, compare) \
    ((vec)->count > 1 ? qsort((vec)->items, (vec)->count, sizeof *(vec)->items, compare) : (void)0)

#define vec_free(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

/* Calls `release` with a local variable's address when it goes out of scope. */
#define CLEANUP(release) __attribute__((cleanup(release)))
/* For a local pointer, array, buffer or hash table. Each begins with the pointer that is to be
 * freed. */
#define AUTO_FREE CLEANUP(free_leading_pointer)

static inline void free_leading_pointer(void *variable)
{
    void *pointer;
    memcpy(&pointer, variable, sizeof pointer);
    free(pointer);
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t minus_or_zero(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static inline uint64_t known_or_zero(uint64_t quantity)
{
    return quantity == UNKNOWN ? 0 : quantity;
}

static inline uint64_t round_up_to(uint64_t size, uint64_t step)
{
    return (size + step - 1) / step * step;
}

static inline int compare_u64(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static inline int ascending_u64(const void *left, const void *right)
{
    return compare_u64(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* Sorts `values`; gives 0 for none. */
static inline uint64_t median_of(uint64_t *values, size_t count)
{
    qsort(values, count, sizeof *values, ascending_u64);
    return count ? values[count / 2] : 0;
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

/* Whether `word` is one of `words`, which are separated by single spaces. */
static inline bool is_among(const char *word, const char *words)
{
    size_t wanted = strlen(word);
    for (size_t length; (length = strcspn(words, " ")); words += length + (words[length] == ' '))
        if (length == wanted && memcmp(word, words, length) == 0)
            return true;
    return false;
}

/* Whether `text` starts with one of `words`, which are separated likewise. */
static inline bool starts_with_any(const char *text, const char *words)
{
    for (size_t length; (length = strcspn(words, " ")); words += length + (words[length] == ' '))
        if (strncmp(text, words, length) == 0)
            return true;
    return false;
}

/* `words` ends with NULL. */
static inline bool any_word_has(char *const *words, const char *text)
{
    while (*words && !strstr(*words, text))
        words++;
    return *words;
}

static inline const char *path_leaf(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
