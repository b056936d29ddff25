#include "tests/unit/unit.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/pidfd.h"
#include "supervisor/broker/resolve/resolve.h"
#include "supervisor/process/process_table.h"
#include "supervisor/sandbox/sandbox.h"

#include <fcntl.h>
#include <linux/openat2.h>

/* This process plays the caller, in a flat sandbox whose init is its parent. */
static struct plan plan = { .isolation = ISOLATION_FLAT };
static struct sandbox sandbox = { .plan = &plan, .terminal = -1 };
static struct sandbox_fs fs;
static struct process self;
static struct caller *caller;
static char *top;

static int make_tree(void **state)
{
    char name[] = "/var/tmp/resolve.XXXXXX";
    struct error error;
    top = io_real_path(mkdtemp(name));
    AUTO_FREE char *absolute = path_join(top, "a/b");
    sandbox.init = getppid();
    sandbox.root = open("/", O_PATH);
    self = (struct process){ .pid = getpid(), .pidfd = pidfd_open(getpid(), 0) };
    caller = caller_open(getpid());
    caller->process = &self;
    return sandbox_fs_open(&fs, &sandbox, &error) || chdir(top) || mkdir("a", 0700) ||
           mkdir("a/b", 0700) || io_write_file(AT_FDCWD, "a/b/f", "", 0, 0600) ||
           symlink("a/b", "relative") || symlink(absolute, "absolute") ||
           symlink("relative/f", "chain") || symlink("a/new", "dangling") ||
           symlink("loop", "loop") || symlink("../..", "a/b/up");
}

static int remove_tree(void **state)
{
    return chdir("/") || io_remove_tree(AT_FDCWD, top);
}

static int find(struct lookup lookup, struct resolved *at)
{
    lookup.fs = &fs;
    lookup.caller = caller;
    lookup.dir = lookup.dir ?: AT_FDCWD;
    return resolve(&lookup, at);
}

static void expect_path(const struct resolved *at, const char *below_top)
{
    AUTO_FREE char *expected = path_clean(top, below_top);
    assert_string_equal(at->path.data, expected);
}

static void each_way_to_a_file_gives_its_true_name(void **state)
{
    static const char *const cases[][2] = {
        { "a/b/f", "a/b/f" },        { "./a//b/./f", "a/b/f" }, { "relative/f", "a/b/f" },
        { "absolute/f", "a/b/f" },   { "chain", "a/b/f" },      { "relative/..", "a" },
        { "a/b/up/chain", "a/b/f" }, { "relative/", "a/b" },    { "/proc/self/cwd/chain", "a/b/f" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_RESOLVED struct resolved at = RESOLVED_NONE;
        struct stat kernel;
        assert_int_equal(find((struct lookup){ .path = cases[i][0], FOLLOW_ALWAYS }, &at), 0);
        expect_path(&at, cases[i][1]);
        assert_int_equal(stat(cases[i][0], &kernel), 0);
        assert_int_equal(at.info.st_ino, kernel.st_ino);
    }
}

static void failures_have_the_errno_of_the_kernel(void **state)
{
    static const struct {
        const char *path;
        uint64_t limits;
        int code;
    } cases[] = {
        { "loop", 0, ELOOP },
        { "missing/f", 0, ENOENT },
        { "a/b/f/", 0, ENOTDIR },
        { "chain/x", 0, ENOTDIR },
        { "", 0, ENOENT },
        { "chain", RESOLVE_NO_SYMLINKS, ELOOP },
        { "absolute/f", RESOLVE_BENEATH, EXDEV },
        { "a/b/up/..", RESOLVE_BENEATH, EXDEV },
        { "/proc/self/cwd", RESOLVE_NO_MAGICLINKS, ELOOP },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_RESOLVED struct resolved at = RESOLVED_NONE;
        struct lookup lookup = { .path = cases[i].path, FOLLOW_ALWAYS, .limits = cases[i].limits };
        assert_int_equal(find(lookup, &at), -cases[i].code);
        assert_int_equal(open_limited(AT_FDCWD, lookup.path, O_PATH, lookup.limits),
                         -cases[i].code);
    }
}

static void a_dangling_symlink_names_the_file_that_would_be_made(void **state)
{
    AUTO_RESOLVED struct resolved followed = RESOLVED_NONE;
    assert_int_equal(find((struct lookup){ .path = "dangling", FOLLOW_ALWAYS }, &followed), 0);
    expect_path(&followed, "a/new");
    assert_int_equal(followed.object, -1);
    assert_string_equal(followed.name, "new");

    AUTO_RESOLVED struct resolved itself = RESOLVED_NONE;
    assert_int_equal(find((struct lookup){ .path = "dangling", FOLLOW_NEVER }, &itself), 0);
    expect_path(&itself, "dangling");
    assert_true(S_ISLNK(itself.info.st_mode));
}

static void a_descriptor_leads_to_its_file_even_once_that_is_deleted(void **state)
{
    AUTO_FD int fd = open("gone", O_WRONLY | O_CREAT, 0600);
    unlink("gone");
    AUTO_RESOLVED struct resolved at = RESOLVED_NONE;
    assert_int_equal(find((struct lookup){ .path = fd_path(fd).text, FOLLOW_ALWAYS }, &at), 0);
    expect_path(&at, "gone");
    assert_int_equal(at.held & O_ACCMODE, O_WRONLY);
    assert_false(at.anonymous);
}

static void a_pipe_is_anonymous(void **state)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    AUTO_RESOLVED struct resolved at = RESOLVED_NONE;
    assert_int_equal(find((struct lookup){ .path = fd_path(ends[0]).text, FOLLOW_ALWAYS }, &at), 0);
    assert_true(at.anonymous);
}

static void the_links_of_a_process_outside_the_run_are_not_followed(void **state)
{
    AUTO_FREE char *path = string_format("/proc/%d/cwd", sandbox.init);
    AUTO_RESOLVED struct resolved at = RESOLVED_NONE;
    assert_int_equal(find((struct lookup){ .path = path, FOLLOW_ALWAYS }, &at), -EACCES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_way_to_a_file_gives_its_true_name),
        cmocka_unit_test(failures_have_the_errno_of_the_kernel),
        cmocka_unit_test(a_dangling_symlink_names_the_file_that_would_be_made),
        cmocka_unit_test(a_descriptor_leads_to_its_file_even_once_that_is_deleted),
        cmocka_unit_test(a_pipe_is_anonymous),
        cmocka_unit_test(the_links_of_a_process_outside_the_run_are_not_followed),
    };
    return cmocka_run_group_tests(tests, make_tree, remove_tree);
}
