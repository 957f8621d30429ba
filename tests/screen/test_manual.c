/* The man page names every key. */
#include "support.h"

#include "base/file.h"
#include "ui/keys.h"

#include <stdio.h>
#include <string.h>

/* Whether the heading of an entry under KEYS has this character as a word. */
static bool manual_has_key(char key)
{
    FILE *manual = fopen("man/nntui.1", "r");
    assert_non_null(manual);
    bool in_keys = false;
    bool found = false;
    for (char line[256]; !found && fgets(line, sizeof line, manual);) {
        in_keys = text_starts_with(line, ".SH") ? text_equal(line, ".SH KEYS\n") : in_keys;
        char *rest = NULL;
        for (char *word =
                 in_keys && text_starts_with(line, ".B") ? strtok_r(line, " ,\"\\\n", &rest) : NULL;
             word; word = strtok_r(NULL, " ,\"\\\n", &rest)) {
            found |= word[0] == key && !word[1];
        }
    }
    fclose(manual);
    return found;
}

TEST(every_key_is_in_the_man_page)
{
    for (const Binding *binding = keys_table; binding < keys_table + keys_count; binding++) {
        for (int i = 0; i < STROKES_PER_BINDING; i++) {
            int key = binding->strokes[i].key;
            if (key > ' ' && key <= '~' && !manual_has_key((char)key)) {
                fail_msg("man/nntui.1 lacks the key %c", key);
            }
        }
    }
    assert_false(manual_has_key('#'));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_key_is_in_the_man_page)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
