#include "policies/glob.h"
#include "share/base/memory.h"
#include "tests/unit/unit.h"

enum { GLOBS = 6, MAX_SIZE = 5 };

/* 'a' and '!' share a bit in the index. */
static struct glob random_text(unsigned *seed, char *bytes, bool wild)
{
    static const char letters[] = "ab.!";
    size_t size = (size_t)rand_r(seed) % MAX_SIZE;
    for (size_t i = 0; i < size; i++)
        bytes[i] = letters[(size_t)rand_r(seed) % (sizeof letters - !wild)];
    return (struct glob){ bytes, size };
}

static void the_index_finds_exactly_the_globs_that_match(void **state)
{
    int matches = 0;
    for (unsigned round = 0, seed = 1; round < 2000; round++) {
        char bytes[GLOBS + 1][MAX_SIZE];
        struct glob globs[GLOBS];
        size_t count = 0;
        AUTO(glob_index_release) struct glob_index index = { 0 };
        for (size_t i = 0; i < GLOBS; i++) {
            globs[count] = random_text(&seed, bytes[count], true);
            if (glob_index_get(&index, globs[count]))
                continue;
            glob_index_put(&index, globs[count], &globs[count]);
            count++;
        }
        for (int i = 0; i < 20; i++) {
            struct glob text = random_text(&seed, bytes[GLOBS], false);
            AUTO_POINTER_LIST(found);
            glob_index_match(&index, text.bytes, text.size, &found);
            for (size_t k = 0; k < count; k++)
                assert_int_equal(pointer_list_has(&found, &globs[k]),
                                 glob_matches(globs[k], text.bytes, text.size));
            matches += (int)found.count;
        }
    }
    assert_true(matches > 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_index_finds_exactly_the_globs_that_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
