#include "supervisor/helpers/review/package_job.h"
#include "tests/unit/unit.h"

#include <string.h>

static void check(const char *path, const char *before, const char *after, const char *expected)
{
    AUTO_BUFFER struct buffer input = { 0 }, output = { 0 }, found = { 0 };
    package_job_add_file(&input, path, &(struct buffer){ (char *)before, .length = strlen(before) },
                         &(struct buffer){ (char *)after, .length = strlen(after) });
    package_job_compare(&input, &output);
    struct buffer part;
    for (size_t at = 0; job_next_part(&output, &at, &part);)
        buffer_add_format(&found, "%s|", part.data);
    assert_string_equal(buffer_text(&found), expected);
}

#define STATUS "/var/lib/dpkg/status"
#define PACKAGE(name, state, version)                                                              \
    "Package: " name "\nStatus: install ok " state "\nVersion: " version "\n"

static void dpkg_lists_what_is_on_the_disk(void **state)
{
    check(STATUS, PACKAGE("a", "installed", "1"), PACKAGE("a", "config-files", "1"), "dpkg|a|1||");
    check(STATUS, PACKAGE("a", "installed", "1"), PACKAGE("a", "triggers-pending", "1"), "");
    check(STATUS, "", PACKAGE("a", "half-configured", "1"), "dpkg|a||1 (half-configured)|");
    check(STATUS, "", "Description: x\n Package: b\n .\n" PACKAGE("a", "installed", "1"),
          "dpkg|a||1|");
    check(STATUS, PACKAGE("a", "installed", "1") "Multi-Arch: same\nArchitecture: amd64\n",
          PACKAGE("a", "installed", "1") "Multi-Arch: same\nArchitecture: amd64\n\n\n" PACKAGE(
              "a", "installed", "1") "Multi-Arch: same\nArchitecture: i386",
          "dpkg|a:i386||1|");
}

static void other_managers_files_are_read_as_they_are_saved(void **state)
{
    check("/lib/apk/db/installed", "", "p:so:libc\nP:musl\nV:1.2\n", "apk|musl||1.2|");
    check("/x/site-packages/a-1.dist-info/METADATA", "", "name:\ta\r\nVersion: 1\r\n", "pip|a||1|");
    check("/usr/lib/node_modules/a/package.json", "{", "\xef\xbb\xbf{\"version\":\r\n\"2\"}",
          "npm|a|?|2|");
}

static void dependencies_and_debians_own_are_no_packages_of_npm_or_pip(void **state)
{
    assert_null(package_manager_of("/usr/lib/node_modules/a/node_modules/b/package.json"));
    assert_null(package_manager_of("/usr/lib/node_modules/.a-12345/package.json"));
    assert_null(package_manager_of("/usr/lib/python3/dist-packages/a-1.dist-info/METADATA"));
    assert_null(package_manager_of("/x/site-packages/a/_vendor/b-1.dist-info/METADATA"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dpkg_lists_what_is_on_the_disk),
        cmocka_unit_test(other_managers_files_are_read_as_they_are_saved),
        cmocka_unit_test(dependencies_and_debians_own_are_no_packages_of_npm_or_pip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
