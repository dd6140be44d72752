#include "core/pytorch/release.h"

const char *release_name(const struct catalog *catalog)
{
    return catalog_note(catalog, "package:torch");
}

unsigned release_parse(const char *name)
{
    char *end;
    if (!name || strstr(name, " and "))
        return RELEASE_UNKNOWN;
    unsigned long major = strtoul(name, &end, 10);
    return *end == '.' ? (unsigned)RELEASE(major, strtoul(end + 1, NULL, 10)) : RELEASE_UNKNOWN;
}

unsigned release_of(const struct catalog *catalog)
{
    return release_parse(release_name(catalog));
}

static bool rounds_by_range(const struct conf *conf)
{
    for (size_t i = 1; i < DIVISION_RANGES; i++)
        if (conf->divisions[i] != conf->divisions[0])
            return true;
    return false;
}

const char *release_lacks(unsigned release, const struct conf *conf)
{
    struct conf plain = conf_default();
    const struct {
        bool is_used;
        unsigned since;
        const char *name;
    } settings[] = {
        {conf_rounds(conf), RELEASE(1, 12), "roundup_power2_divisions"},
        {rounds_by_range(conf), RELEASE(2, 0), "list for roundup_power2_divisions"},
        {conf->expandable, RELEASE(2, 1), "expandable_segments"},
        {conf->max_rounding != plain.max_rounding, RELEASE(2, 6), "max_non_split_rounding_mb"},
        {conf->large_segment != plain.large_segment, RELEASE(2, 11), "large_segment_size_mb"},
    };
    for (size_t i = 0; release != RELEASE_UNKNOWN && i < COUNT_OF(settings); i++)
        if (settings[i].is_used && release < settings[i].since)
            return settings[i].name;
    return NULL;
}

const char *release_recorded_settings(const struct catalog *catalog)
{
    const char *text = catalog_note(catalog, "env:PYTORCH_CUDA_ALLOC_CONF");
    unsigned release = release_of(catalog);
    if (!text && (release == RELEASE_UNKNOWN || release >= RELEASE(2, 9)))
        text = catalog_note(catalog, "env:PYTORCH_ALLOC_CONF");
    return text ? text : "";
}

struct conf release_recorded_conf(const struct catalog *catalog)
{
    return conf_as_recorded(release_recorded_settings(catalog));
}
