#include "tests/unit/undo_fixture.h"

#include "audit/undo/end_state.h"
#include "audit/undo/journal_dir.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <sys/xattr.h>

/* Each undo forks, which is slow under the sanitizer. */
#ifdef __SANITIZE_ADDRESS__
enum { SEEDS = 8 };
#else
enum { SEEDS = 30 };
#endif

unsigned roll(struct world *world, unsigned sides)
{
    return (unsigned)rand_r(&world->seed) % sides;
}

void open_world(struct world *world, unsigned seed)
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

void start_recording(struct world *world, int64_t cap)
{
    struct error error;
    assert_int_equal(journal_dir_create(&world->journal, &world->run, &error), 0);
    recorder_init(&world->recorder, &world->journal, cap, 0);
    world->recording = true;
}

void drop_handle(struct world *world, unsigned slot)
{
    fd_close(&world->fds[slot]);
    if (world->mappings[slot])
        munmap(TAKE(world->mappings[slot]), MAPPED);
}

void stop_recording(struct world *world, bool killed)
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

void close_world(struct world *world)
{
    assert_int_equal(io_remove_tree(AT_FDCWD, world->root), 0);
    free(world->work);
}

struct journal_name pin(const char *path)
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
int perform(struct world *world, struct journal_change change, const char *at, const char *from)
{
    struct error error;
    struct file_stat info, folder, from_folder;
    change.step = world->step;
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
    buffer_add_text(&path, world->zone ?: world->work);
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

void random_step(struct world *world)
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

/* Names, types, modes, contents, attributes, and which names share a file. A write through a
 * mapping moves a file's time at the kernel's leisure, so times count only at the start. */
char *snapshot(const char *folder, bool times)
{
    AUTO_STRINGS struct string_list paths = { 0 };
    struct hash_table first_names = { 0 };
    struct buffer out = { 0 };
    nofollow_walk(folder, add_path, &paths);
    string_list_sort(&paths);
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

/* The limit kills the child in the middle of a record, some way into its undo. */
void interrupt_undo(struct world *world, struct undo_options options)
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
        undo_run(NULL, &world->run, &options, &undo, &error);
        _exit(0);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
}

void play_seeds(void (*play)(unsigned seed))
{
    int64_t seeds = SEEDS, first = 1;
    if (getenv("UNDO_SEEDS"))
        number_parse(getenv("UNDO_SEEDS"), 1, INT32_MAX, &seeds);
    if (getenv("UNDO_FIRST_SEED"))
        number_parse(getenv("UNDO_FIRST_SEED"), 1, INT32_MAX, &first);
    for (int64_t seed = first; seed < first + seeds; seed++)
        play((unsigned)seed);
}
