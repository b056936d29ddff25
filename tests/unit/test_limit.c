#include "tests/unit/unit.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "supervisor/limit/cgroup.h"
#include "supervisor/limit/disk_usage.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>

enum { MIB = 1 << 20, SLACK = 65536 };

static const int64_t limits[LIMIT_COUNT] = {
    [LIMIT_MEMORY] = 64 * MIB, [LIMIT_PROCESSES] = 50, [LIMIT_CPU] = 1500
};

static void put(const char *path, const char *text)
{
    assert_int_equal(io_write_file(AT_FDCWD, path, text, strlen(text), 0600), 0);
}

static void expect(const char *folder, const char *name, const char *text)
{
    AUTO_FREE char *path = string_format("%s/%s", folder, name);
    AUTO_BUFFER struct buffer content = { 0 };
    assert_int_equal(io_read_file(AT_FDCWD, path, 4096, &content), 0);
    assert_string_equal(buffer_text(&content), text);
}

/* The current folder mimics a slice, and "scope" in it the cgroup that gatehouse was started in. */
static int enter_folder(void **state)
{
    char *root = string_copy("/var/tmp/gatehouse-limit.XXXXXX");
    if (!mkdtemp(root) || chdir(root) < 0 || mkdir("scope", 0700) < 0)
        return -1;
    put("cgroup.controllers", "cpu io memory pids\n");
    put("scope/cgroup.controllers", "memory pids\n");
    put("scope/cgroup.procs", "1\n");
    *state = root;
    return 0;
}

static int leave_folder(void **state)
{
    AUTO_FREE char *root = *state;
    return chdir("/") || io_remove_tree(AT_FDCWD, root);
}

static void delegate(const char *folder)
{
    if (geteuid() == 0 && setxattr(folder, "user.delegate", "1", 1, 0) < 0)
        skip();
}

static void plan(struct cgroup *cgroup, void **state)
{
    AUTO_FREE char *own = string_format("%s/scope", (char *)*state);
    cgroup_plan(cgroup, own, limits);
}

static void a_shared_cgroup_gets_a_sibling_that_keeps_its_limits(void **state)
{
    put("cgroup.procs", "");
    put("scope/pids.max", "20\n");
    put("scope/memory.max", "max\n");
    put("scope/memory.high", "1000000\n");
    put("scope/cpu.max", "400000 100000\n");
    delegate(".");
    assert_int_equal(mkdir("gatehouse-run-2147483646", 0700), 0);
    AUTO(cgroup_release) struct cgroup cgroup;
    struct error error;
    plan(&cgroup, state);
    assert_string_equal(cgroup.parent_path, *state);
    assert_int_equal(cgroup_enter(&cgroup, limits, 4321, &error), 0);

    expect(".", "cgroup.subtree_control", "+memory +pids +cpu");
    expect(cgroup.path, "memory.max", "67108864");
    expect(cgroup.path, "memory.swap.max", "0");
    expect(cgroup.path, "memory.high", "1000000");
    expect(cgroup.path, "pids.max", "20");
    expect(cgroup.path, "cpu.max", "150000 100000");
    expect(cgroup.path, "cgroup.procs", "4321");
    assert_int_equal(access("gatehouse-run-2147483646", F_OK), -1);

    assert_int_equal(chdir(cgroup.path), 0);
    put("memory.events", "low 0\nmax 9\noom 3\noom_kill 2\n");
    assert_int_equal(cgroup_times_reached(&cgroup, LIMIT_MEMORY), 2);
    assert_int_equal(cgroup_times_reached(&cgroup, LIMIT_PROCESSES), 0);
}

static void alone_in_its_cgroup_the_supervisor_moves_to_a_leaf(void **state)
{
    AUTO_FREE char *self = string_format("%d", getpid());
    put("scope/cgroup.procs", self);
    delegate("scope");
    AUTO(cgroup_release) struct cgroup cgroup;
    struct error error;
    plan(&cgroup, state);
    assert_true(cgroup.enforces[LIMIT_MEMORY] && cgroup.enforces[LIMIT_PROCESSES]);
    assert_false(cgroup.enforces[LIMIT_CPU]);
    assert_int_equal(cgroup_enter(&cgroup, limits, 4321, &error), 0);
    expect("scope", "gatehouse-supervisor/cgroup.procs", self);
    expect("scope", "cgroup.subtree_control", "+memory +pids");
    expect(cgroup.path, "pids.max", "50");
}

static void a_cgroup_that_is_not_ours_alone_is_left_alone(void **state)
{
    delegate("scope");
    AUTO(cgroup_release) struct cgroup cgroup;
    plan(&cgroup, state);
    assert_null(cgroup.parent_path);
    assert_false(cgroup.enforces[LIMIT_MEMORY]);
}

static void a_setting_that_cannot_be_written_is_an_error(void **state)
{
    put("cgroup.procs", "");
    delegate(".");
    assert_int_equal(mkdir("cgroup.subtree_control", 0700), 0);
    AUTO(cgroup_release) struct cgroup cgroup;
    struct error error;
    plan(&cgroup, state);
    assert_int_equal(cgroup_enter(&cgroup, limits, 4321, &error), -EISDIR);
    assert_non_null(strstr(error.message, "cgroup.subtree_control"));
}

static int open_tracked(struct disk_usage *disk, const char *name)
{
    int fd = open(name, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    assert_int_equal(disk_track(disk, fd), 0);
    return fd;
}

static void add_mib(int fd)
{
    AUTO_FREE char *bytes = memory_new(MIB);
    assert_int_equal(io_write_all(fd, bytes, MIB), 0);
}

#define EXPECT_MIB(disk, count)                                                                    \
    assert_in_range(disk_measure(disk), (count)*MIB, (count)*MIB + SLACK)

static void growth_follows_a_file_until_it_is_gone(void **state)
{
    struct disk_usage *disk = disk_new();
    int fd = open_tracked(disk, "a");
    add_mib(fd);
    EXPECT_MIB(disk, 1);
    assert_true(disk_is_filled_by(disk, getpid()));
    EXPECT_MIB(disk, 1);
    assert_false(disk_is_filled_by(disk, getpid()));
    add_mib(fd);
    close(fd);
    EXPECT_MIB(disk, 2);
    assert_int_equal(rename("a", "b"), 0);
    EXPECT_MIB(disk, 2);
    fd = open_tracked(disk, "b");
    add_mib(fd);
    close(fd);
    EXPECT_MIB(disk, 3);
    struct stat info;
    assert_int_equal(stat("b", &info), 0);
    disk_note_deletion(disk, &info);
    EXPECT_MIB(disk, 0);
    disk_free(disk);
}

static void only_growth_counts_and_also_without_a_name(void **state)
{
    struct disk_usage *disk = disk_new();
    int fd = open("old", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    add_mib(fd);
    close(fd);
    fd = open_tracked(disk, "old");
    assert_int_equal(unlink("old"), 0);
    EXPECT_MIB(disk, 0);
    add_mib(fd);
    EXPECT_MIB(disk, 1);
    close(fd);
    EXPECT_MIB(disk, 0);
    disk_free(disk);
}

static void a_mapping_outlasts_its_descriptor(void **state)
{
    struct disk_usage *disk = disk_new();
    int fd = open_tracked(disk, "mapped");
    assert_int_equal(ftruncate(fd, MIB), 0);
    char *bytes = mmap(NULL, MIB, PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    EXPECT_MIB(disk, 0);
    memset(bytes, 1, MIB);
    munmap(bytes, MIB);
    EXPECT_MIB(disk, 1);
    disk_free(disk);
}

static void closed_files_hold_no_descriptors(void **state)
{
    struct disk_usage *disk = disk_new();
    for (int i = 0; i < 600; i++) {
        AUTO_FREE char *name = string_format("%d", i);
        AUTO_FD int fd = open_tracked(disk, name);
        assert_int_equal(write(fd, "x", 1), 1);
        assert_true(fd < 200);
    }
    assert_true(disk_measure(disk) >= 600);
    disk_free(disk);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, leave_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(a_shared_cgroup_gets_a_sibling_that_keeps_its_limits),
        IN_FOLDER(alone_in_its_cgroup_the_supervisor_moves_to_a_leaf),
        IN_FOLDER(a_cgroup_that_is_not_ours_alone_is_left_alone),
        IN_FOLDER(a_setting_that_cannot_be_written_is_an_error),
        IN_FOLDER(growth_follows_a_file_until_it_is_gone),
        IN_FOLDER(only_growth_counts_and_also_without_a_name),
        IN_FOLDER(a_mapping_outlasts_its_descriptor),
        IN_FOLDER(closed_files_hold_no_descriptors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
