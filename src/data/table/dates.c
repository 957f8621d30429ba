/* Dates and times of day, as tables spell them. */
#include "data/table/table.h"

#include <string.h>
#include <time.h>

enum {
    CENTURY = 100,
    FIRST_SHORT_YEAR = 69, /* as POSIX has it: 69 is 1969, and 68 is 2068 */
};

const DateSpelling date_spellings[] = {
    {"%Y-%m-%d", true},      {"%Y/%m/%d", true},  {"%d/%m/%Y", true}, {"%m/%d/%Y", true},
    {"%d.%m.%Y", true},      {"%d-%m-%Y", true},  {"%m-%d-%Y", true}, {"%d %b %Y", true},
    {"%d-%b-%Y", true},      {"%b %d, %Y", true}, {"%b %d %Y", true}, {"%a, %d %b %Y", true},
    {"%a, %b %d, %Y", true}, {"%Y-%m", false},    {"%Y/%m", false},   {"%m/%Y", false},
    {"%b %Y", false},        {"%b-%Y", false},    {NULL, false}};

bool cell_is_date(const char *text)
{
    if (strlen(text) < strlen("1/1/26")) {
        return false;
    }
    for (const DateSpelling *spelling = date_spellings; spelling->has_day; spelling++) {
        const char *rest = strptime(text, spelling->format, &(struct tm){0});
        if (rest && (!*rest || (strchr(" T", *rest) && strchr(rest, ':')))) {
            return true;
        }
    }
    return false;
}

/* Seconds after midnight, less the zone's offset if the text gives one. */
static bool read_time_of_day(const char *text, double *seconds)
{
    static const char *const formats[] = {"%I:%M:%S %p", "%I:%M %p", "%H:%M:%S", "%H:%M"};
    for (int i = 0; i < COUNT_OF(formats); i++) {
        struct tm time = {0};
        char *rest = strptime(text, formats[i], &time);
        if (rest) {
            *seconds = (time.tm_hour * 60 + time.tm_min) * 60 + time.tm_sec;
            *seconds += *rest == '.' ? fmin(strtod(rest, &rest), 1) : 0;
            *seconds -= strptime(rest, "%z", &time) ? (double)time.tm_gmtoff : 0;
            return true;
        }
    }
    return false;
}

int year_with_century(int year)
{
    return TM_FIRST_YEAR + year + (year < FIRST_SHORT_YEAR ? CENTURY : 0);
}

bool cell_moment(const char *text, const DateSpelling *spelling, Moment *moment)
{
    struct tm date = {.tm_mday = 1};
    const char *rest = strptime(text, spelling->format, &date);
    double seconds = 0;
    if (!rest || (*rest && !(strchr(" T", *rest) && read_time_of_day(rest + 1, &seconds)))) {
        return false;
    }
    int year = date.tm_year + TM_FIRST_YEAR;
    moment->has_century = year >= CENTURY;
    if (!moment->has_century) {
        date.tm_year = year_with_century(year) - TM_FIRST_YEAR;
    }
    moment->seconds = (double)timegm(&date) + seconds;
    /* 10-12 is more likely a range than a month. */
    return spelling->has_day || moment->has_century || strchr(spelling->format, 'b');
}

bool name_means_date(const char *name)
{
    static const char *const names[] = {"date", "datetime", "timestamp", NULL};
    return text_find_name(names, name) >= 0 || text_has_suffix(name, "_date") ||
           text_has_suffix(name, " date");
}
