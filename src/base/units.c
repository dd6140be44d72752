#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

__extension__ typedef unsigned __int128 wide;

struct unit {
    const char *name;
    uint64_t scale;
};

static const struct unit size_units[] = {
    {"", 1},     {"b", 1},     {"k", KIB},        {"kb", KIB},        {"kib", KIB},
    {"m", MIB},  {"mb", MIB},  {"mib", MIB},      {"g", GIB},         {"gb", GIB},
    {"gi", GIB}, {"gib", GIB}, {"t", GIB * 1024}, {"tb", GIB * 1024}, {"tib", GIB * 1024},
    {"ki", KIB}, {"mi", MIB},  {NULL, 0},
};

static const struct unit time_units[] = {
    {"", 1000000},     {"s", 1000000},    {"us", 1}, {"ms", 1000},
    {"min", 60000000}, {"h", 3600000000}, {NULL, 0},
};

static bool parse_quantity(const char *text, const struct unit *units, uint64_t *result)
{
    /* Quotes survive in env files, and carriage returns in scripts saved on Windows. */
    static const char padding[] = " \t\r\n\"'";
    uint64_t digits = 0, divisor = 1;
    int digit_count = 0;
    bool fraction = false;
    for (text += strspn(text, padding);; text++) {
        if (*text == '.' && !fraction) {
            fraction = true;
        } else if (*text >= '0' && *text <= '9' && ++digit_count <= 19) {
            digits = digits * 10 + (uint64_t)(*text - '0');
            divisor *= fraction ? 10 : 1;
        } else {
            break;
        }
    }
    text += strspn(text, " \t");
    size_t length = strcspn(text, padding);
    if (!digit_count || text[length + strspn(text + length, padding)])
        return false;
    for (; units->name; units++) {
        if (strlen(units->name) == length && strncasecmp(text, units->name, length) == 0) {
            wide value = (wide)digits * units->scale / divisor;
            *result = (uint64_t)value;
            return value < INT64_MAX;
        }
    }
    return false;
}

bool parse_size(const char *text, uint64_t *bytes)
{
    return parse_quantity(text, size_units, bytes);
}

bool parse_duration(const char *text, uint64_t *microseconds)
{
    return parse_quantity(text, time_units, microseconds);
}

struct short_text format_short(const char *format, ...)
{
    struct short_text out;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out.text, sizeof out.text, format, arguments);
    va_end(arguments);
    return out;
}

static struct short_text format_scaled(const char *sign, uint64_t value, struct unit unit,
                                       int decimals)
{
    uint64_t one = decimals == 2 ? 100 : decimals == 1 ? 10 : 1;
    uint64_t scaled = (uint64_t)(((wide)value * one + unit.scale / 2) / unit.scale);
    if (!decimals)
        return format_short("%s%" PRIu64 " %s", sign, scaled, unit.name);
    return format_short("%s%" PRIu64 ".%0*u %s", sign, scaled / one, decimals,
                        (unsigned)(scaled % one), unit.name);
}

static struct short_text format_bytes(const char *sign, uint64_t bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    int power = bytes ? (63 - __builtin_clzll(bytes)) / 10 : 0;
    /* What would round to 1024.00 is 1.00 of the next unit. */
    power += power && (wide)bytes * 200 >= ((wide)1024 * 200 - 1) << (10 * power);
    struct unit unit = {names[power], (uint64_t)1 << (10 * power)};
    return format_scaled(sign, bytes, unit, power ? 2 : 0);
}

struct short_text format_size(uint64_t bytes)
{
    return bytes == UNKNOWN ? (struct short_text){"unknown"} : format_bytes("", bytes);
}

struct short_text format_signed_size(int64_t bytes)
{
    return bytes < 0 ? format_bytes("-", -(uint64_t)bytes) : format_bytes("", (uint64_t)bytes);
}

struct short_text format_duration(uint64_t microseconds)
{
    if (microseconds < 1000)
        return format_scaled("", microseconds, (struct unit){"us", 1}, 0);
    if (microseconds < 1000000)
        return format_scaled("", microseconds, (struct unit){"ms", 1000}, microseconds < 10000);
    if (microseconds < 120000000)
        return format_scaled("", microseconds, (struct unit){"s", 1000000}, 1);
    if (microseconds < 7200000000)
        return format_scaled("", microseconds, (struct unit){"min", 60000000}, 0);
    return format_scaled("", microseconds, (struct unit){"h", 3600000000}, 1);
}

struct short_text format_seconds(uint64_t microseconds)
{
    return format_short("%" PRIu64 ".%06" PRIu64, microseconds / 1000000, microseconds % 1000000);
}

static unsigned days_in_year(unsigned year)
{
    return 365 + (year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
}

static unsigned days_in_month(unsigned year, unsigned month)
{
    static const unsigned days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return days[month - 1] + (month == 2 && days_in_year(year) == 366);
}

struct short_text format_date(uint64_t unix_ns)
{
    uint64_t seconds = unix_ns / 1000000000, days = seconds / 86400;
    unsigned year = 1970, month = 1;
    while (days >= days_in_year(year))
        days -= days_in_year(year++);
    while (days >= days_in_month(year, month))
        days -= days_in_month(year, month++);
    return format_short("%u-%02u-%02d %02d:%02d:%02d UTC", year, month, (int)days + 1,
                        (int)(seconds / 3600 % 24), (int)(seconds / 60 % 60), (int)(seconds % 60));
}
