/* Dates as people spell them, and their parts. */
#include "data/table/table.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

static const Notation notation = {.mark = '.'};

static Label read_as(const char *text, DateOrder order)
{
    CalendarDate date;
    return calendar_read(text, notation, order, &date)
               ? text_label("%s %dh", calendar_label(date.hours).text,
                            calendar_part(date.hours, DATE_HOUR))
               : text_label("no date");
}

static void expect_all(const char *const *texts, DateOrder order, const char *wanted)
{
    for (; *texts; texts++) {
        if (!text_equal(read_as(*texts, order).text, wanted)) {
            fail_msg("'%s' gives %s, not %s", *texts, read_as(*texts, order).text, wanted);
        }
    }
}

#define TEXTS(...) ((const char *const[]){__VA_ARGS__, NULL})

TEST(clear_dates_read_alike_in_any_order)
{
    for (DateOrder order = DATE_ORDER_AUTO; order <= DATE_ORDER_YEAR_FIRST; order++) {
        expect_all(TEXTS("2024-09-03", "2024/9/3", "2024.09.03", "20240903", "3 Sep 2024",
                         "03-SEP-2024", "03sep2024", "3. September 2024", "Sept. 3, 2024",
                         "September 3rd, 2024", "Tuesday, 3rd of September 2024", "2024年9月3日",
                         "3\u00a0Sep\u00a02024", "2024-09-03T00:59:59Z", "Sep 3, 2024 12:30 AM",
                         "45538", "1725321600"),
                   order, "2024-09-03 0h");
        expect_all(TEXTS("2024-09-03 15:04", "2024-09-03T15:04:05.678+09:00",
                         "Sep 3, 2024 at 3:04\u202fPM", "Tue Sep  3 15:04:05 UTC 2024",
                         "Tue, 03 Sep 2024 15:04:05 GMT", "45538.625", "1725375845000"),
                   order, "2024-09-03 15h");
        expect_all(TEXTS("2024-09", "9/2024", "Sep 2024", "Sep-24", "202409"), order,
                   "2024-09-01 0h");
    }
}

TEST(the_order_decides_the_rest)
{
    expect_all(TEXTS("03/09/2024", "3.9.24", "03-09-24"), DATE_ORDER_DAY_FIRST, "2024-09-03 0h");
    expect_all(TEXTS("03/09/2024", "3.9.24", "03-09-24"), DATE_ORDER_MONTH_FIRST, "2024-03-09 0h");
    expect_all(TEXTS("03-09-24", "03-Sep-24"), DATE_ORDER_YEAR_FIRST, "2003-09-24 0h");
    expect_all(TEXTS("12/31/69 11:00 pm"), DATE_ORDER_MONTH_FIRST, "1969-12-31 23h");
}

TEST(other_texts_are_no_dates)
{
    expect_all(TEXTS("", "May", "May 12", "10-12", "12:30", "2023-02-29", "2024-13-01",
                     "31/04/2024", "1.2.3", "192.168.0.1", "555-1234", "2024", "12 apples 2024",
                     "0000-00-00", "Mon", "été"),
               DATE_ORDER_DAY_FIRST, "no date");
}

TEST(weekdays_count_from_monday)
{
    static const struct {
        const char *text;
        int weekday;
    } days[] = {{"2024-02-29", 3}, {"2000-01-02", 6}, {"1969-07-21 02:56", 0}, {"1789-07-14", 1}};
    for (int i = 0; i < COUNT_OF(days); i++) {
        CalendarDate date;
        assert_true(calendar_read(days[i].text, notation, DATE_ORDER_AUTO, &date));
        assert_int_equal(calendar_part((float)date.hours, DATE_WEEKDAY), days[i].weekday);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clear_dates_read_alike_in_any_order),
        cmocka_unit_test(the_order_decides_the_rest),
        cmocka_unit_test(other_texts_are_no_dates),
        cmocka_unit_test(weekdays_count_from_monday),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
