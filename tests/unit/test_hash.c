#include "tests/unit/unit.h"

#include "share/base/hash.h"

/* The reference vectors have the key 00 01 ... 0f, and the message 00 01 ... of each length. */
static void siphash_gives_the_reference_values(void **state)
{
    uint8_t bytes[16];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)i;
    assert_int_equal(siphash13(bytes, bytes, 0), 0xabac0158050fc4dc);
    assert_int_equal(siphash13(bytes, bytes, 15), 0xd320d86d2a519956);
}

/* Journals' digests and the names of `private` folders depend on these. */
static void the_stable_hash_keeps_its_values(void **state)
{
    assert_int_equal(stable_hash("", 0), 0);
    assert_int_equal(stable_hash("/home/u/project", 15), 0x43f58f3958f5022f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(siphash_gives_the_reference_values),
        cmocka_unit_test(the_stable_hash_keeps_its_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
