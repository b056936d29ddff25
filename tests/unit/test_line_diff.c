/* The line diff behind a guarded file's preview. */
#include "tests/unit/unit.h"

#include "share/base/line_diff.h"

static void add_marked(char mark, const char *line, size_t length, void *data)
{
    buffer_add_format(data, "%c%.*s\n", mark, (int)length, line ?: "");
}

static void assert_diff(const char *old, const char *new, const char *expected)
{
    AUTO_BUFFER struct buffer before = { 0 }, after = { 0 }, diff = { 0 };
    buffer_add_text(&before, old);
    buffer_add_text(&after, new);
    line_diff(&before, &after, 1, add_marked, &diff);
    assert_string_equal(buffer_text(&diff), expected);
}

static void shows_changes_with_their_context(void **state)
{
    assert_diff("a\nb\n", "a\nb\n", "");
    assert_diff("", "a\n", "+a\n");
    assert_diff("a\nb\nc\n", "a\nx\nc\n", " a\n-b\n+x\n c\n");
    assert_diff("a\n1\n2\n3\nb\n", "x\n1\n2\n3\ny\n", "-a\n+x\n 1\n@\n 3\n-b\n+y\n");
}

static void add_to_sides(char mark, const char *line, size_t length, void *data)
{
    struct buffer *sides = data;
    if (mark != '+')
        buffer_add_format(&sides[0], "%.*s\n", (int)length, line);
    if (mark != '-')
        buffer_add_format(&sides[1], "%.*s\n", (int)length, line);
}

/* A line that the diff lost would be approved unseen. */
static void both_texts_can_be_rebuilt_from_it(void **state)
{
    unsigned seed = 1;
    for (int turn = 0; turn < 300; turn++) {
        struct buffer texts[2] = { 0 }, rebuilt[2] = { 0 };
        int most = turn ? 12 : 20000;
        for (size_t side = 0; side < 2; side++) {
            for (int count = most / 2 + rand_r(&seed) % most; count; count--)
                buffer_add_format(&texts[side], "%d\n", rand_r(&seed) % 4);
            buffer_add_format(&texts[side], "end %zu\n", side);
        }
        line_diff(&texts[0], &texts[1], 100000, add_to_sides, rebuilt);
        for (size_t side = 0; side < 2; side++) {
            assert_string_equal(rebuilt[side].data, texts[side].data);
            buffer_release(&texts[side]);
            buffer_release(&rebuilt[side]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shows_changes_with_their_context),
        cmocka_unit_test(both_texts_can_be_rebuilt_from_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
