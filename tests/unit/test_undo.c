/* Random file operations go through a recorder as the broker's would, and undo must then bring
 * back every checkpoint exactly, in any order. */
#include "audit/undo/end_state.h"
#include "audit/undo/journal_dir.h"
#include "audit/undo/undo.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <sys/xattr.h>

/* Each undo forks, which is slow under the sanitizer. UNDO_SEEDS asks for more. */
#ifdef __SANITIZE_ADDRESS__
enum { SEEDS = 8 };
#else
enum { SEEDS = 30 };
#endif

enum { STEPS = 120, MAX_POINTS = 12, HANDLES = 4, MAPPED = 64 };

struct world {
    char root[64];
    char *work;
    struct audit_run run;
    struct journal_dir journal;
    struct recorder recorder;
    bool recording;
    unsigned seed;
    int fds[HANDLES];
    char *mappings[HANDLES];
};

static unsigned roll(struct world *world, unsigned sides)
{
    return (unsigned)rand_r(&world->seed) % sides;
}

static void open_world(struct world *world, unsigned seed)
{
    *world = (struct world){ "/dev/shm/gatehouse-undo.XXXXXX", .seed = seed };
    assert_non_null(mkdtemp(world->root));
    world->work = path_join(world->root, "work");
    AUTO_FREE char *state = path_join(world->root, "gatehouse");
    assert_int_equal(mkdir(world->work, 0755) | mkdir(state, 0700), 0);
    setenv("XDG_STATE_HOME", world->root, 1);
    world->run = (struct audit_run){ .id = 1, .workspace = world->work, .started_ms = seed };
    memset(world->fds, -1, sizeof world->fds);
}

static void start_recording(struct world *world, int64_t cap)
{
    struct error error;
    assert_int_equal(journal_dir_create(&world->journal, &world->run, &error), 0);
    recorder_init(&world->recorder, &world->journal, cap, 0);
    world->recording = true;
}

static void drop_handle(struct world *world, unsigned slot)
{
    fd_close(&world->fds[slot]);
    if (world->mappings[slot])
        munmap(TAKE(world->mappings[slot]), MAPPED);
}

static void stop_recording(struct world *world, bool killed)
{
    struct error error;
    for (unsigned slot = 0; slot < HANDLES; slot++)
        drop_handle(world, slot);
    if (!killed)
        assert_int_equal(end_state_record(&world->recorder, true, &error), 0);
    recorder_release(&world->recorder);
    journal_dir_close(&world->journal);
    world->recording = false;
}

static void close_world(struct world *world)
{
    assert_int_equal(io_remove_tree(AT_FDCWD, world->root), 0);
    free(world->work);
}

static struct journal_name pin(const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    int object = nofollow_pin(path, NULL);
    return (struct journal_name){ path, nofollow_pin(parent, NULL), path_name(path),
                                  object < 0 ? -1 : object };
}

static int act(struct world *world, const struct journal_change *change, struct file_stat *info)
{
    const char *at = change->at.path, *from = change->from.path;
    switch (change->op) {
    case OP_CREATE:
    case OP_MODIFY:
        return open(at, O_RDWR | O_CREAT | O_NOFOLLOW | (change->truncates ? O_TRUNC : 0), 0644);
    case OP_DELETE:
        return remove(at);
    case OP_RENAME:
        return renameat2(AT_FDCWD, from, AT_FDCWD, at, change->exchange ? RENAME_EXCHANGE : 0);
    case OP_LINK:
        return link(from, at);
    case OP_SYMLINK:
        return symlink(roll(world, 2) ? "a" : "../b", at);
    case OP_MKDIR:
        return mkdir(at, 0755);
    case OP_CHMOD:
        return S_ISLNK(info->mode) ? -1 : chmod(at, 0700 | roll(world, 0100));
    case OP_TIMES:
        return utimensat(AT_FDCWD, at, (struct timespec[]){ { 1, 0 }, { roll(world, 9999), 5 } },
                         AT_SYMLINK_NOFOLLOW);
    default:
        return roll(world, 3) ? lsetxattr(at, "user.x", &"abc"[roll(world, 3)], 1, 0)
                              : lremovexattr(at, "user.x");
    }
}

/* Returns the descriptor that an open made, 0, or -errno. */
static int perform(struct world *world, struct journal_change change, const char *at,
                   const char *from)
{
    struct error error;
    struct file_stat info, folder, from_folder;
    change.at = pin(at);
    change.from = pin(from ? from : at);
    nofollow_stat(change.at.object, "", &info);
    nofollow_stat(change.at.parent, "", &folder);
    nofollow_stat(change.from.parent, "", &from_folder);
    bool opens = change.op == OP_MODIFY;
    if (opens && !info.mode)
        change.op = OP_CREATE;
    bool possible = S_ISDIR(folder.mode) && S_ISDIR(from_folder.mode) &&
                    (info.mode || (change.op != OP_DELETE && change.op < OP_CHMOD));
    int result = possible ? 0 : -ENOENT;
    if (result == 0 && world->recording)
        result = recorder_before(&world->recorder, &change, 1, false, &error);
    if (result == 0) {
        result = act(world, &change, &info);
        result = result < 0 ? -EIO : result;
        recorder_after(&world->recorder, &change, result, opens && result >= 0 ? result : -1);
    }
    int fds[] = { change.at.parent, change.at.object, change.from.parent, change.from.object };
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fd_close(&fds[i]);
    return result;
}

static char *random_path(struct world *world)
{
    struct buffer path = { 0 };
    buffer_add_text(&path, world->work);
    do
        buffer_add_format(&path, "/%c", 'a' + roll(world, 4));
    while (!roll(world, 2));
    return buffer_take(&path);
}

static void scribble(struct world *world, int fd)
{
    char text[MAPPED];
    memset(text, (int)('a' + roll(world, 3)), sizeof text);
    assert_int_equal(pwrite(fd, text, sizeof text, roll(world, 2) * MAPPED), sizeof text);
}

static void use_handle(struct world *world)
{
    unsigned slot = roll(world, HANDLES);
    if (!roll(world, 6))
        drop_handle(world, slot);
    else if (world->fds[slot] >= 0)
        scribble(world, world->fds[slot]);
    else if (world->mappings[slot])
        world->mappings[slot][roll(world, MAPPED)]++;
}

static void write_file(struct world *world, const char *path)
{
    struct journal_change change = { OP_MODIFY, .truncates = roll(world, 2) };
    AUTO_FD int fd = perform(world, change, path, NULL);
    /* A mapping of an emptied file would fault. */
    if (fd < 0 || (!change.truncates && !roll(world, 4)))
        return;
    scribble(world, fd);
    /* As in a run, nothing is open for writing but what was opened under the recorder. */
    if (!world->recording || roll(world, 2))
        return;
    unsigned slot = roll(world, HANDLES);
    drop_handle(world, slot);
    if (roll(world, 2))
        world->fds[slot] = fd_take(&fd);
    else
        world->mappings[slot] = mmap(NULL, MAPPED, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

static void random_step(struct world *world)
{
    static const enum op ops[] = { OP_MODIFY, OP_MODIFY,  OP_MODIFY, OP_MKDIR,  OP_MKDIR,
                                   OP_DELETE, OP_DELETE,  OP_RENAME, OP_RENAME, OP_RENAME,
                                   OP_LINK,   OP_LINK,    OP_CHMOD,  OP_TIMES,  OP_XATTR,
                                   OP_READ,   OP_SYMLINK, OP_READ };
    enum op op = ops[roll(world, COUNT_OF(ops))];
    AUTO_FREE char *at = random_path(world);
    AUTO_FREE char *from = op == OP_RENAME || op == OP_LINK ? random_path(world) : NULL;
    if (op == OP_READ)
        use_handle(world);
    else if (op == OP_MODIFY)
        write_file(world, at);
    else
        perform(world,
                (struct journal_change){ op, .exchange = op == OP_RENAME && !roll(world, 4) }, at,
                from);
}

static int add_path(const char *path, const struct file_stat *info, void *paths)
{
    string_list_add(paths, path);
    return 0;
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Names, types, modes, contents, attributes, and which names share a file. A write through a
 * mapping moves a file's time at the kernel's leisure, so times count only at the start. */
static char *snapshot(const char *folder, bool times)
{
    AUTO_STRINGS struct string_list paths = { 0 };
    struct hash_table first_names = { 0 };
    struct buffer out = { 0 };
    nofollow_walk(folder, add_path, &paths);
    if (paths.count)
        qsort(paths.items, paths.count, sizeof *paths.items, by_text);
    for (size_t i = 0; i < paths.count; i++) {
        AUTO_BUFFER struct buffer content = { 0 };
        struct stat st;
        char value[2] = "", text[16] = "";
        assert_int_equal(lstat(paths.items[i], &st), 0);
        const char *first = hash_table_get(&first_names, &st.st_ino, sizeof st.st_ino);
        if (!first)
            hash_table_put(&first_names, &st.st_ino, sizeof st.st_ino, paths.items[i]);
        if (S_ISREG(st.st_mode))
            assert_int_equal(io_read_file(AT_FDCWD, paths.items[i], 4096, &content), 0);
        if (S_ISLNK(st.st_mode))
            assert_true(readlink(paths.items[i], text, sizeof text - 1) > 0);
        lgetxattr(paths.items[i], "user.x", value, 1);
        bool timed = times && !S_ISDIR(st.st_mode);
        buffer_add_format(&out, "%s %o %zu:%x x=%s ->%s =%s %ld.%ld\n",
                          paths.items[i] + strlen(folder), st.st_mode, content.length,
                          (unsigned)stable_hash(buffer_text(&content), content.length), value, text,
                          first ? first + strlen(folder) : "", timed ? st.st_mtim.tv_sec : 0,
                          timed ? st.st_mtim.tv_nsec : 0);
    }
    hash_table_release(&first_names, NULL);
    return buffer_take(&out);
}

/* Returns how many paths it restored, and fails the test if it left one. */
static size_t undo_to(struct world *world, const char *point, bool dry_run)
{
    AUTO_UNDO struct undo undo;
    struct error error = { "" };
    struct undo_options options = { .to = point, .dry_run = dry_run };
    if (undo_run(NULL, &world->run, &options, &undo, &error) < 0)
        fail_msg("%s", error.message);
    for (size_t i = 0; i < undo.review.count; i++)
        if (undo.restore.steps[i].outcome != OUTCOME_RESTORED)
            fail_msg("seed %d: %s, to %s: %s", (int)world->run.started_ms,
                     undo.review.items[i].path, point, undo.restore.steps[i].reason);
    return undo_count(&undo, OUTCOME_RESTORED);
}

/* The limit kills the child in the middle of a record, some way into its undo. */
static void interrupt_undo(struct world *world, const char *point)
{
    AUTO_FREE char *log = path_join(world->root, "gatehouse/undo/1/log");
    struct stat st;
    assert_int_equal(stat(log, &st), 0);
    rlim_t max = (rlim_t)st.st_size + roll(world, 3000);
    pid_t child = fork();
    if (child == 0) {
        struct undo undo;
        struct error error;
        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){ max, max });
        undo_run(NULL, &world->run, &(struct undo_options){ .to = point }, &undo, &error);
        _exit(0);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
}

static void play(unsigned seed)
{
    struct world world;
    struct error error;
    AUTO_STRINGS struct string_list snapshots = { 0 };
    open_world(&world, seed);
    for (int i = 0; i < STEPS / 2; i++)
        random_step(&world);
    string_list_give(&snapshots, snapshot(world.work, true));
    start_recording(&world, INT64_MAX);
    for (int i = 0; i < STEPS; i++) {
        random_step(&world);
        if (!roll(&world, 30))
            assert_int_equal(end_state_record(&world.recorder, false, &error), 0);
        if (roll(&world, 20) || snapshots.count == MAX_POINTS)
            continue;
        assert_int_equal(end_state_checkpoint(&world.recorder, (int)snapshots.count, NULL, &error),
                         0);
        string_list_give(&snapshots, snapshot(world.work, false));
    }
    stop_recording(&world, seed % 3 == 0);
    AUTO_FREE char *end = snapshot(world.work, true);
    size_t points = snapshots.count;
    bool undone = false;
    for (size_t round = 0; round < points * 2 + 1; round++) {
        size_t point = round < points ? (seed + round) % points : roll(&world, (unsigned)points);
        bool redo = round == points * 2;
        if (redo && !undone)
            break;
        AUTO_FREE char *name =
            string_format(point || redo ? "%zu" : "start", redo ? points : point);
        if (round >= points && !roll(&world, 3))
            interrupt_undo(&world, name);
        undone |= undo_to(&world, name, false) > 0;
        AUTO_FREE char *actual = snapshot(world.work, redo || !point);
        const char *expected = redo ? end : snapshots.items[point];
        if (!text_equal(actual, expected))
            fail_msg("seed %u in %s, to %s:\n%s\nand not\n%s", seed, world.root, name, actual,
                     expected);
        if (undo_to(&world, name, true))
            fail_msg("seed %u in %s, to %s: more to undo", seed, world.root, name);
    }
    close_world(&world);
}

static void every_checkpoint_comes_back(void **state)
{
    int64_t seeds = SEEDS, first = 1;
    if (getenv("UNDO_SEEDS"))
        number_parse(getenv("UNDO_SEEDS"), 1, INT32_MAX, &seeds);
    if (getenv("UNDO_FIRST_SEED"))
        number_parse(getenv("UNDO_FIRST_SEED"), 1, INT32_MAX, &first);
    for (int64_t seed = first; seed < first + seeds; seed++)
        play((unsigned)seed);
}

static char *make_file(struct world *world, const char *name, size_t size)
{
    char *path = path_join(world->work, name);
    AUTO_FREE char *bytes = memset(memory_new(size), 'x', size);
    assert_int_equal(io_write_file(AT_FDCWD, path, bytes, size, 0644), 0);
    return path;
}

static void a_full_journal_refuses_before_anything_is_lost(void **state)
{
    struct world world;
    open_world(&world, 1);
    AUTO_FREE char *large = make_file(&world, "large", 100000);
    AUTO_FREE char *small = make_file(&world, "small", 10);
    start_recording(&world, 50000);
    assert_int_equal(perform(&world, (struct journal_change){ .op = OP_DELETE }, large, NULL),
                     -EDQUOT);
    assert_int_equal(perform(&world, (struct journal_change){ .op = OP_DELETE }, small, NULL), 0);
    stop_recording(&world, false);
    assert_int_equal(undo_to(&world, NULL, false), 1);
    close_world(&world);
}

static void a_name_that_changed_since_it_was_pinned_is_resolved_again(void **state)
{
    struct world world;
    struct error error;
    open_world(&world, 1);
    AUTO_FREE char *path = path_join(world.work, "new");
    start_recording(&world, INT64_MAX);
    struct journal_change change = { OP_CREATE, .at = pin(path) };
    free(make_file(&world, "new", 10));
    assert_int_equal(recorder_before(&world.recorder, &change, 1, false, &error), -EAGAIN);
    close(change.at.parent);
    stop_recording(&world, false);
    close_world(&world);
}

static void old_journals_expire_unless_they_are_open(void **state)
{
    struct world world;
    struct error error;
    AUTO_JOURNAL_DIR struct journal_dir journal = JOURNAL_CLOSED;
    struct retention retention = { .age_ms = 1000000, .bytes = INT64_MAX };
    open_world(&world, 1);
    start_recording(&world, INT64_MAX);
    journal_dir_expire(retention, clock_wall_ms() + 2000000);
    stop_recording(&world, false);
    journal_dir_expire(retention, clock_wall_ms());
    assert_int_equal(journal_dir_open(&journal, &world.run, &error), 0);
    journal_dir_close(&journal);
    journal_dir_expire(retention, clock_wall_ms() + 2000000);
    assert_int_equal(journal_dir_open(&journal, &world.run, &error), -ESTALE);
    close_world(&world);
}

static void journals_behind_a_symlink_expire(void **state)
{
    struct world world;
    struct error error;
    AUTO_JOURNAL_DIR struct journal_dir journal = JOURNAL_CLOSED;
    open_world(&world, 1);
    AUTO_FREE char *link = path_join(world.root, "gatehouse/undo");
    AUTO_FREE char *elsewhere = path_join(world.root, "elsewhere");
    assert_int_equal(mkdir(elsewhere, 0700) | symlink(elsewhere, link), 0);
    start_recording(&world, INT64_MAX);
    stop_recording(&world, false);
    journal_dir_expire((struct retention){ .age_ms = 1000000 }, clock_wall_ms() + 2000000);
    assert_int_equal(journal_dir_open(&journal, &world.run, &error), -ESTALE);
    close_world(&world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_checkpoint_comes_back),
        cmocka_unit_test(a_full_journal_refuses_before_anything_is_lost),
        cmocka_unit_test(a_name_that_changed_since_it_was_pinned_is_resolved_again),
        cmocka_unit_test(old_journals_expire_unless_they_are_open),
        cmocka_unit_test(journals_behind_a_symlink_expire),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
