#include "share/base/arena.h"
#include "share/base/hash_table.h"
#include "share/base/io.h"
#include "share/base/json.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tests/unit/unit.h"

#include <fcntl.h>

static void expect_text(char *text, const char *expected)
{
    assert_string_equal(text, expected);
    free(text);
}

static void hostile_text_is_shown_as_escapes(void **state)
{
    expect_text(text_safe("a\x1b[2Jb\n"), "a\\x1b[2Jb\\n");
    expect_text(text_safe("\xc2\x9b \xff \xc0\xaf"), "\\u{9b} \\xff \\xc0\\xaf");
    expect_text(text_safe((const char[]){ '\xe2', '\x80', '\xae', 0 }), "\\u{202e}");
    expect_text(text_safe("日本語 é"), "日本語 é");
}

static void any_bytes_survive_json(void **state)
{
    static const char alphabet[] = "\\\\xx5c41\"\n\x7f\xc2\x9b\xe2\x80\xae\xf3\xa0\x80\x81\xff";
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        char bytes[12] = { 0 };
        for (size_t i = 0; i < sizeof bytes - 1; i++)
            bytes[i] = alphabet[(size_t)rand_r(&seed) % (sizeof alphabet - 1)];
        AUTO_JSON struct json_object *sent = json_object_new_object();
        AUTO_BUFFER struct buffer line = { 0 };
        json_set_text(sent, "text", bytes);
        json_add_line(&line, sent);
        line.data[line.length - 1] = '\0';
        expect_text(text_safe(line.data), line.data);
        AUTO_JSON struct json_object *read = json_parse_line(line.data, line.length - 1);
        expect_text(json_get_text(read, "text"), bytes);
    }
}

static void durations_and_sizes_parse(void **state)
{
    int64_t value;
    assert_true(duration_parse("1h30m", &value) && value == 5400000);
    assert_true(duration_parse("1.5s", &value) && value == 1500);
    assert_true(duration_parse("90", &value) && value == 90000);
    assert_true(size_parse("1.5GiB", &value) && value == 3LL << 29);
    assert_true(size_parse("10mb", &value) && value == 10 << 20);
    const char *const bad[] = { "", "-1", "1x", "1h5", "s", "99999999999999999999w", "1e3" };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(duration_parse(bad[i], &value) || size_parse(bad[i], &value));
    assert_string_equal(duration_label(562000).text, "9m22s");
    assert_string_equal(size_label(1300000).text, "1.2M");
    assert_string_equal(time_label(86400123).text, "1970-01-02T00:00:00.123Z");
}

static void paths_are_compared_by_component(void **state)
{
    assert_true(path_within("/a/b", "/a") && path_within("/a", "/a") && path_within("/a", "/"));
    assert_false(path_within("/ab", "/a"));
    expect_text(path_clean("/a/b", "../.././../c//d/"), "/c/d");
    expect_text(path_abbreviate("/home/ab", "/home/a"), "/home/ab");
}

static void words_are_quoted_for_a_shell(void **state)
{
    AUTO_STRINGS struct string_list words = { 0 };
    string_list_add_block(&words, "git\0\0it's\0$x", 12);
    expect_text(shell_join(&words), "git '' 'it'\\''s' '$x'");
}

static void a_table_keeps_entries_as_it_grows(void **state)
{
    static int values[1000];
    struct hash_table table = { 0 };
    for (size_t i = 0; i < COUNT_OF(values); i++)
        assert_null(hash_table_put(&table, &i, sizeof i, &values[i]));
    for (struct hash_cursor at = { 0 }; hash_table_next(&table, &at);)
        if (((int *)at.value - values) % 2)
            hash_table_remove(&table, at.key, at.key_size);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        assert_ptr_equal(hash_table_get(&table, &i, sizeof i), i % 2 ? NULL : &values[i]);
    hash_table_release(&table, NULL);
}

static void an_arenas_pieces_are_zeroed_aligned_and_apart(void **state)
{
    static const char zeroes[20000];
    struct arena arena = { 0 };
    unsigned char *pieces[200];
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        size_t size = 1 + i * i * i % sizeof zeroes;
        pieces[i] = arena_new(&arena, size);
        assert_int_equal((uintptr_t)pieces[i] % sizeof(uint64_t), 0);
        assert_memory_equal(pieces[i], zeroes, size);
        memset(pieces[i], (int)i, size);
    }
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        assert_true(pieces[i][0] == i && pieces[i][i * i * i % sizeof zeroes] == i);
    arena_release(&arena);
}

static void a_path_is_resolved_as_far_as_it_exists(void **state)
{
    static const char *const cases[][2] = {
        { "/a/./b//", "/a/b" },    { "/a/b/../no/more", "/a/no/more" }, { "/link", "/a/b" },
        { "/link/no", "/a/b/no" }, { "/link/../no", "/a/no" },
    };
    char made[] = "/tmp/gatehouse-test-XXXXXX";
    AUTO_FREE char *top = realpath(mkdtemp(made), NULL);
    AUTO_FREE char *folder = path_join(top, "a/b");
    AUTO_FREE char *link = path_join(top, "link");
    assert_int_equal(io_make_folders(folder, 0700), 0);
    assert_int_equal(symlink("a/b", link), 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *written = string_format("%s%s", top, cases[i][0]);
        AUTO_FREE char *real = string_format("%s%s", top, cases[i][1]);
        expect_text(io_real_path(written), real);
    }
    assert_int_equal(io_remove_tree(AT_FDCWD, top), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hostile_text_is_shown_as_escapes),
        cmocka_unit_test(any_bytes_survive_json),
        cmocka_unit_test(durations_and_sizes_parse),
        cmocka_unit_test(paths_are_compared_by_component),
        cmocka_unit_test(words_are_quoted_for_a_shell),
        cmocka_unit_test(a_table_keeps_entries_as_it_grows),
        cmocka_unit_test(an_arenas_pieces_are_zeroed_aligned_and_apart),
        cmocka_unit_test(a_path_is_resolved_as_far_as_it_exists),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
