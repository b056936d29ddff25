/* Merging the host's packages into a system's. */
#include "tests/unit/unit.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "supervisor/system/dpkg_merge.h"
#include "supervisor/system/dpkg_version.h"

#include <fcntl.h>

#define PACKAGE(name, version, more)                                                               \
    "Package: " name "\nStatus: install ok installed\nVersion: " version "\n" more "\n"
#define LIB(version) PACKAGE("lib", version, "")

static void orders_versions_as_dpkg_does(void **state)
{
    static const char *const rising[] = {
        "0~~",   "0~",    "0",        "0.9",   "1.0~rc1",
        "1.0",   "1.0-1", "1.0-1+b1", "1.0-2", "1.0-10",
        "1.0a",  "1.0+x", "1.0.1",    "1.10",  "99999999999999999999999",
        "1:0.1",
    };
    for (size_t i = 0; i < COUNT_OF(rising); i++) {
        for (size_t j = 0; j < COUNT_OF(rising); j++) {
            int order = dpkg_version_compare(rising[i], rising[j]);
            assert_int_equal((order > 0) - (order < 0), (i > j) - (i < j));
        }
    }
    assert_int_equal(dpkg_version_compare("0:1.01-0", "1.1"), 0);
}

struct expected {
    const char *status; /* NULL: any */
    size_t taken;
    const char *problem;
    const char *reinstall;
};

static void assert_merge(const char *former, const char *host, const char *system,
                         const char *unpacked_name, struct expected expected)
{
    AUTO_BUFFER struct buffer summary = { 0 };
    AUTO_STRINGS struct string_list unpacked = { 0 };
    AUTO_DPKG_MERGE struct dpkg_merge merge = { 0 };
    dpkg_summarise(former, &summary);
    string_list_add(&unpacked, unpacked_name);
    dpkg_merge(&(struct dpkg_lists){ buffer_text(&summary), host, system, &unpacked }, &merge);
    if (expected.status)
        assert_string_equal(buffer_text(&merge.status), expected.status);
    assert_int_equal(merge.taken, expected.taken);
    assert_int_equal(merge.problems.count, expected.problem != NULL);
    assert_int_equal(merge.reinstall.count, expected.reinstall != NULL);
    if (expected.problem)
        assert_string_equal(merge.problems.items[0], expected.problem);
    if (expected.reinstall)
        assert_string_equal(merge.reinstall.items[0], expected.reinstall);
}

static void takes_what_only_the_host_has_changed(void **state)
{
#define APP PACKAGE("app", "1", "Depends: lib (>= 1), other | lib:any\nDescription: a\n b\n")
    assert_merge(LIB("1") PACKAGE("old", "1", ""), LIB("2") PACKAGE("new", "1", ""),
                 APP LIB("1") PACKAGE("old", "1", ""), "app",
                 (struct expected){ .status = APP LIB("2") PACKAGE("new", "1", ""), .taken = 3 });
}

static void keeps_what_the_system_has_changed(void **state)
{
    assert_merge(LIB("1"), LIB("1"), LIB("2"), "lib", (struct expected){ .status = LIB("2") });
    assert_merge(LIB("1"), LIB("2"), LIB("2"), "lib", (struct expected){ .status = LIB("2") });
    assert_merge(LIB("1"), LIB("2"), "", "lib", (struct expected){ .status = "" });
    assert_merge("", LIB("1"), "", "lib", (struct expected){ .status = "" });
}

static void finds_files_of_two_versions(void **state)
{
    assert_merge(LIB("1"), LIB("2"), LIB("3"), "lib",
                 (struct expected){ .status = LIB("3"),
                                    .problem = "lib is 3 in the system and 2 on the host",
                                    .reinstall = "lib" });
    assert_merge(LIB("1"), LIB("2"), LIB("1"), "lib",
                 (struct expected){ .status = LIB("1"),
                                    .problem = "lib is 1 in the system and 2 on the host",
                                    .reinstall = "lib" });
    assert_merge(
        LIB("1"), "", LIB("2"), "lib",
        (struct expected){ .problem = "lib is changed in the system and gone from the host",
                           .reinstall = "lib" });
}

static void finds_broken_relations(void **state)
{
    assert_merge(LIB("1"), LIB("2"), LIB("1") PACKAGE("dev", "1", "Depends: lib (= 1)\n"), "dev",
                 (struct expected){ .taken = 1, .problem = "dev needs lib (= 1)" });
    assert_merge(LIB("1"), LIB("1") PACKAGE("app", "1", "Pre-Depends: lib\n"), "", "",
                 (struct expected){ .taken = 1, .problem = "app needs lib" });
#define MAILER(name) PACKAGE(name, "1", "Provides: mta\nConflicts: mta\n")
    assert_merge("", PACKAGE("exim", "1", "Provides: mta\n"), MAILER("postfix"), "postfix",
                 (struct expected){ .taken = 1, .problem = "postfix conflicts with mta" });
    assert_merge(LIB("1"), PACKAGE("lib64", "2", "Provides: lib (= 2)\n"),
                 LIB("1") PACKAGE("app", "1", "Depends: lib (>> 0.5)\n"), "app",
                 (struct expected){ .taken = 2 });
}

static void blames_the_host_for_nothing_that_was_broken_before(void **state)
{
    assert_merge(LIB("1"), LIB("2"), LIB("1") PACKAGE("app", "1", "Depends: missing\n"), "app",
                 (struct expected){ .taken = 1 });
}

static void tells_architectures_apart(void **state)
{
#define FOR(architecture) PACKAGE("lib", "1", "Multi-Arch: same\nArchitecture: " architecture "\n")
    assert_merge(FOR("amd64"), FOR("amd64") FOR("i386"), FOR("amd64"), "",
                 (struct expected){ .status = FOR("amd64") FOR("i386"), .taken = 1 });
}

static void reads_a_record_of_format_1(void **state)
{
    AUTO_BUFFER struct buffer record = { 0 };
    AUTO_DPKG_MERGE struct dpkg_merge merge = { 0 };
    const struct string_list unpacked = { 0 };
    assert_int_equal(io_read_file(AT_FDCWD, "tests/unit/samples/host-record-1", 4096, &record), 0);
    dpkg_merge(&(struct dpkg_lists){ record.data, LIB("2"), LIB("1"), &unpacked }, &merge);
    assert_string_equal(buffer_text(&merge.status), LIB("2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(orders_versions_as_dpkg_does),
        cmocka_unit_test(takes_what_only_the_host_has_changed),
        cmocka_unit_test(keeps_what_the_system_has_changed),
        cmocka_unit_test(finds_files_of_two_versions),
        cmocka_unit_test(finds_broken_relations),
        cmocka_unit_test(blames_the_host_for_nothing_that_was_broken_before),
        cmocka_unit_test(tells_architectures_apart),
        cmocka_unit_test(reads_a_record_of_format_1),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
