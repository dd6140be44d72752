#include "core/pytorch/conf.h"

#include <ctype.h>
#include <inttypes.h>
#include <locale.h>
#include <strings.h>

#define DEFAULT_LARGE_SEGMENT (20 * MIB)
#define OWN_SEGMENT_FROM (10 * MIB) /* smaller requests share a large segment */
#define MOST_MEGABYTES (LARGEST_SIZE / MIB)

struct conf conf_default(void)
{
    return (struct conf){.max_split = NO_LIMIT,
                         .max_rounding = DEFAULT_LARGE_SEGMENT,
                         .large_segment = DEFAULT_LARGE_SEGMENT};
}

static unsigned log2_floor(uint64_t value)
{
    return 63 - (unsigned)__builtin_clzll(value);
}

static bool is_power_of_two(uint64_t value)
{
    return value && !(value & (value - 1));
}

static bool read_whole(const char *text, uint64_t *number)
{
    char *end;
    *number = min_u64(strtoull(text, &end, 10), MOST_MEGABYTES);
    return isdigit((unsigned char)*text) && !*end;
}

static bool read_megabytes(const char *text, uint64_t least, uint64_t *bytes)
{
    uint64_t number;
    if (!read_whole(text, &number) || number < least)
        return false;
    *bytes = number * MIB;
    return true;
}

static bool read_share(const char *text, double *share)
{
    char *end;
    /* The job's own locale may have a decimal comma. The C locale is static, and needs no free. */
    double number = strtod_l(text, &end, newlocale(LC_ALL_MASK, "C", NULL));
    if (*end || !(number > 0 && number <= 1))
        return false;
    *share = number;
    return true;
}

static bool read_expandable(struct conf *conf, char *value)
{
    conf->expandable = strcasecmp(value, "true") == 0;
    return conf->expandable || strcasecmp(value, "false") == 0;
}

static bool read_max_split(struct conf *conf, char *value)
{
    return read_megabytes(value, 20, &conf->max_split);
}

static bool read_max_rounding(struct conf *conf, char *value)
{
    return read_megabytes(value, 20, &conf->max_rounding);
}

static bool read_large_segment(struct conf *conf, char *value)
{
    return read_megabytes(value, 11, &conf->large_segment);
}

static bool read_fraction(struct conf *conf, char *value)
{
    return read_share(value, &conf->fraction);
}

static bool read_threshold(struct conf *conf, char *value)
{
    return read_share(value, &conf->threshold) && conf->threshold < 1;
}

static bool read_backend(struct conf *conf UNUSED, char *value)
{
    return strcasecmp(value, "native") == 0;
}

static void set_divisions(struct conf *conf, size_t from, size_t to, uint64_t divisions)
{
    for (size_t i = from; i < to; i++)
        conf->divisions[i] = divisions > 1 ? divisions : 0;
}

/* The first range also covers all below it, and ">" all above the one before. */
static bool read_division_list(struct conf *conf, char *list)
{
    size_t last = 0;
    bool is_first = true;
    for (char *count; (count = strsep(&list, ","));) {
        const char *range = strsep(&count, ":");
        uint64_t divisions, megabytes;
        if (!count || !read_whole(count, &divisions) || (divisions && !is_power_of_two(divisions)))
            return false;
        if (strcmp(range, ">") == 0) {
            set_divisions(conf, last + 1, DIVISION_RANGES, divisions);
            continue;
        }
        if (!read_whole(range, &megabytes) || !is_power_of_two(megabytes))
            return false;
        last = min_u64(log2_floor(megabytes), DIVISION_RANGES - 1);
        set_divisions(conf, is_first ? 0 : last, last + 1, divisions);
        is_first = false;
    }
    return true;
}

static bool read_divisions(struct conf *conf, char *value)
{
    uint64_t divisions;
    if (*value == '[' && ends_with(value, "]")) {
        value[strlen(value) - 1] = '\0';
        return read_division_list(conf, value + 1);
    }
    if (!read_whole(value, &divisions) || !is_power_of_two(divisions))
        return false;
    set_divisions(conf, 0, DIVISION_RANGES, divisions);
    return true;
}

/* A key with no reader does not change where a tensor goes. */
static const struct key {
    const char *name;
    bool (*read)(struct conf *conf, char *value);
    const char *takes;
} keys[] = {
    {"expandable_segments", read_expandable, "True or False"},
    {"max_split_size_mb", read_max_split, "a whole number of MiB, from 20 up"},
    {"roundup_power2_divisions", read_divisions,
     "a power of two, or a list such as [256:1,512:2,>:4]"},
    {"per_process_memory_fraction", read_fraction, "a number above 0, up to 1"},
    {"max_non_split_rounding_mb", read_max_rounding, "a whole number of MiB, from 20 up"},
    {"large_segment_size_mb", read_large_segment, "a whole number of MiB, from 11 up"},
    {"garbage_collection_threshold", read_threshold, "a number between 0 and 1"},
    {"backend", read_backend, "only native here, since the driver hides how its own pools fill"},
    {.name = "release_lock_on_cudamalloc"},
    {.name = "graph_capture_record_stream_reuse"},
    {.name = "pinned_use_cuda_host_register"},
    {.name = "pinned_num_register_threads"},
    {.name = "pinned_use_background_threads"},
    {.name = "pinned_reserve_segment_size_mb"},
};

static const struct key *find_key(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strcasecmp(name, keys[i].name) == 0)
            return &keys[i];
    return NULL;
}

static void read_setting(struct conf *conf, char *value, struct buffer *problem)
{
    const char *name = strsep(&value, ":="), *shown = value ? value : "";
    const struct key *key = find_key(name);
    AUTO_FREE char *scratch = memory_strdup(shown);
    bool is_valid = key && *scratch && (!key->read || key->read(conf, scratch));
    if (is_valid || problem->count)
        return;
    if (key) {
        buffer_printf(problem, "%s takes %s, not \"%s\"", key->name,
                      key->takes ? key->takes : "a value", shown);
        return;
    }
    buffer_printf(problem, "no setting is named \"%s\"; the replay knows", name);
    for (size_t i = 0; keys[i].read; i++)
        buffer_printf(problem, "%s %s", i ? "," : "", keys[i].name);
}

static char *skip_variable(char *text)
{
    static const char *const prefixes[] = {"export", "set",
                                           "PYTORCH_CUDA_ALLOC_CONF=", "PYTORCH_ALLOC_CONF="};
    for (size_t i = 0; strcasestr(text, "ALLOC_CONF=") && i < COUNT_OF(prefixes); i++)
        if (strncasecmp(text, prefixes[i], strlen(prefixes[i])) == 0)
            text += strlen(prefixes[i]);
    return text;
}

/* Ends the setting at `text`, and returns the next, or NULL. A list has commas of its own. */
static char *cut_setting(char *text)
{
    for (bool in_list = false; *text; text++) {
        in_list = *text == '[' || (in_list && *text != ']');
        if (*text == ',' && !in_list) {
            *text = '\0';
            return text + 1;
        }
    }
    return NULL;
}

bool conf_parse(struct conf *conf, const char *text, struct buffer *problem)
{
    AUTO_FREE struct buffer bare = {0};
    for (; *text; text++)
        if (!isspace((unsigned char)*text) && *text != '"' && *text != '\'')
            buffer_append(&bare, text, 1);
    *conf = conf_default();
    for (char *setting = skip_variable((char *)buffer_string(&bare)), *next; setting;
         setting = next) {
        next = cut_setting(setting);
        if (*setting && strcasecmp(setting, "default") != 0)
            read_setting(conf, setting, problem);
    }
    if (!problem->count && conf->max_split < conf->large_segment)
        buffer_printf(problem, "max_split_size_mb cannot be below large_segment_size_mb");
    return !problem->count;
}

struct conf conf_as_recorded(const char *text)
{
    struct conf conf;
    AUTO_FREE struct buffer problem = {0};
    conf_parse(&conf, text, &problem);
    return conf;
}

static void format_divisions(struct buffer *out, const uint64_t *divisions)
{
    size_t first = 0, last = DIVISION_RANGES - 1;
    while (first < last && divisions[first + 1] == divisions[0])
        first++;
    if (first == last) {
        buffer_printf(out, ",roundup_power2_divisions:%" PRIu64, divisions[0]);
        return;
    }
    while (divisions[last] == divisions[DIVISION_RANGES - 1])
        last--;
    buffer_printf(out, ",roundup_power2_divisions:[");
    for (size_t i = first; i <= last; i++)
        buffer_printf(out, "%u:%" PRIu64 ",", 1u << i, max_u64(divisions[i], 1));
    buffer_printf(out, ">:%" PRIu64 "]", max_u64(divisions[DIVISION_RANGES - 1], 1));
}

void conf_format(struct buffer *out, const struct conf *conf)
{
    AUTO_FREE struct buffer list = {0};
    if (conf->expandable)
        buffer_printf(&list, ",expandable_segments:True");
    if (conf->large_segment != DEFAULT_LARGE_SEGMENT)
        buffer_printf(&list, ",large_segment_size_mb:%" PRIu64, conf->large_segment / MIB);
    if (conf->max_split != NO_LIMIT)
        buffer_printf(&list, ",max_split_size_mb:%" PRIu64, conf->max_split / MIB);
    if (conf->max_rounding != DEFAULT_LARGE_SEGMENT)
        buffer_printf(&list, ",max_non_split_rounding_mb:%" PRIu64, conf->max_rounding / MIB);
    if (conf_rounds(conf))
        format_divisions(&list, conf->divisions);
    if (conf->fraction > 0)
        buffer_printf(&list, ",per_process_memory_fraction:%g", conf->fraction);
    if (conf->threshold > 0)
        buffer_printf(&list, ",garbage_collection_threshold:%g", conf->threshold);
    buffer_printf(out, "%s", list.count ? buffer_string(&list) + 1 : "");
}

bool conf_same_rounding(const struct conf *a, const struct conf *b)
{
    return memcmp(a->divisions, b->divisions, sizeof a->divisions) == 0;
}

bool conf_rounds(const struct conf *conf)
{
    return !conf_same_rounding(conf, &(struct conf){0});
}

bool conf_same_placement(const struct conf *a, const struct conf *b)
{
    return a->expandable == b->expandable && a->max_split == b->max_split &&
           (a->max_split == NO_LIMIT || a->max_rounding == b->max_rounding) &&
           a->large_segment == b->large_segment && conf_same_rounding(a, b);
}

static uint64_t rounding_step(const struct conf *conf, uint64_t size)
{
    unsigned power = log2_floor(size | 1), first = log2_floor(MIB);
    uint64_t divisions = conf->divisions[min_u64(minus_or_zero(power, first), DIVISION_RANGES - 1)];
    if (divisions <= 1 || size <= BLOCK_GRAIN * divisions)
        return BLOCK_GRAIN;
    return ((uint64_t)1 << power) / divisions;
}

uint64_t conf_round_up(const struct conf *conf, uint64_t size)
{
    uint64_t step = rounding_step(conf, size);
    return max_u64((size + step - 1) & -step, BLOCK_GRAIN);
}

uint64_t conf_round_down(const struct conf *conf, uint64_t size)
{
    return size & -rounding_step(conf, size);
}

uint64_t conf_segment_size(const struct conf *conf, uint64_t size)
{
    if (size <= SMALL_REQUEST)
        return SMALL_PAGE;
    return size < OWN_SEGMENT_FROM ? conf->large_segment : round_up_to(size, 2 * MIB);
}

uint64_t conf_cap(const struct conf *conf, uint64_t capacity)
{
    bool caps = conf->fraction > 0 && conf->fraction < 1;
    return caps ? (uint64_t)(conf->fraction * (double)capacity) : NO_LIMIT;
}
