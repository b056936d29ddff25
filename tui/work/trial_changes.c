#include "tui/work/trial_changes.h"

#include "audit/undo/compare.h"
#include "audit/undo/run_tool.h"
#include "audit/undo/trial_originals.h"
#include "share/base/digest.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"
#include "tui/work/trial_content.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/xattr.h>

/* As deep as the broker resolves a path. */
enum { MAX_DEPTH = 4096 };

struct trial_walk {
    struct trial_changes *changes;
    struct string_list forbidden;
    char *cache;
    struct hash_table checked; /* see trial_changes_note_checked */
    unsigned depth;
    struct error *error;
};

int trial_pin(const struct trial *trial, const char *path, struct file_stat *info)
{
    AUTO_FREE char *upper = string_format("%s/" TRIAL_UPPER "%s", trial->folder, path);
    return nofollow_pin(upper, info);
}

/* The result is valid until the next call. */
static struct trial_change *add_change(struct trial_walk *walk, struct trial_change change)
{
    struct trial_changes *changes = walk->changes;
    if (!(changes->count & (changes->count - 1)))
        changes->items = memory_resize(changes->items, changes->count * 2 + 1, sizeof change);
    change.path = string_copy(change.path);
    changes->items[changes->count] = change;
    return &changes->items[changes->count++];
}

static bool is_new_since(const struct trial_walk *walk, const struct file_stat *disk)
{
    return disk->identity.born_ns > walk->changes->trial->started_ns;
}

static struct hex_digest version_digest(const char *path, const struct file_stat *disk)
{
    AUTO_FREE char *text = string_format("%o %" PRId64 " %" PRId64 " %s", disk->mode, disk->size,
                                         disk->modified_ns, path);
    return sha256_hex(text, strlen(text));
}

static char *checked_path(const struct trial *trial)
{
    return path_join(trial->folder, TRIAL_ORIGINALS "/checked");
}

int trial_changes_note_checked(const struct trial_changes *changes, struct error *error)
{
    AUTO_BUFFER struct buffer lines = { 0 };
    for (const struct trial_change *at = changes->items; at < changes->items + changes->count; at++)
        if (at->disk.mode)
            buffer_add_format(&lines, "\n%s", version_digest(at->path, &at->disk).text);
    AUTO_FREE char *path = checked_path(changes->trial);
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
    int result = fd < 0 ? -errno : io_write_all(fd, lines.data, lines.length);
    return result < 0 ? error_errno(error, result, "cannot write %s", path) : 0;
}

static void load_checked(struct trial_walk *walk)
{
    AUTO_FREE char *path = checked_path(walk->changes->trial);
    AUTO_BUFFER struct buffer lines = { 0 };
    io_read_file(AT_FDCWD, path, SIZE_MAX, &lines);
    for (char *rest = lines.data, *line; (line = strsep(&rest, "\n"));)
        hash_table_put(&walk->checked, line, strlen(line), walk);
}

/* A folder's ctime follows its entries, which are judged one by one. */
static bool has_changed_since(const struct trial_walk *walk, const char *path,
                              const struct file_stat *disk)
{
    if (S_ISDIR(disk->mode))
        return is_new_since(walk, disk);
    if (disk->changed_ns <= walk->changes->trial->started_ns)
        return false;
    struct hex_digest version = version_digest(path, disk);
    return !hash_table_get(&walk->checked, version.text, strlen(version.text));
}

/* Takes over the pinned folder, so that a deep walk holds no descriptors. */
static int list_sorted(struct trial_walk *walk, const char *path, int pinned,
                       struct string_list *names)
{
    AUTO_FD int folder = pinned;
    int result = walk->depth > MAX_DEPTH ? -ENAMETOOLONG : nofollow_list(folder, names);
    string_list_sort(names);
    return result < 0 ? error_errno(walk->error, result, "cannot list %s", path) : 0;
}

static int delete_tree(struct trial_walk *walk, const char *path, const struct file_stat *disk);

/* Deletes what the disk has in a folder and the trial lacks. With keeps_new, the folder stays, and
 * so does what has been made in it since the trial began. */
static int delete_entries(struct trial_walk *walk, const char *path, bool keeps_new)
{
    AUTO_STRINGS struct string_list names = { 0 };
    int result = list_sorted(walk, path, nofollow_pin(path, NULL), &names);
    walk->depth++;
    for (size_t i = 0; i < names.count && result == 0; i++) {
        AUTO_FREE char *inner = path_join(path, names.items[i]);
        struct file_stat disk = nofollow_stat_path(inner);
        int own = trial_pin(walk->changes->trial, inner, NULL);
        bool stays = own >= 0 || (keeps_new && is_new_since(walk, &disk));
        fd_close(&own);
        if (!stays)
            result = delete_tree(walk, inner, &disk);
    }
    walk->depth--;
    return result;
}

static int delete_tree(struct trial_walk *walk, const char *path, const struct file_stat *disk)
{
    if (!disk->mode)
        return 0;
    int result = S_ISDIR(disk->mode) ? delete_entries(walk, path, false) : 0;
    struct trial_change *change =
        add_change(walk, (struct trial_change){ (char *)path, .disk = *disk });
    change->conflict = has_changed_since(walk, path, disk) ? TRIAL_CHANGED_SINCE : NULL;
    return result;
}

static bool is_opaque(int pinned)
{
    AUTO_FD int folder = nofollow_reopen(pinned, O_RDONLY | O_DIRECTORY);
    int mode = nofollow_grant_owner(pinned, S_IRUSR);
    char value;
    bool opaque = fgetxattr(folder, "user.overlay.opaque", &value, 1) == 1 && value == 'y';
    nofollow_restore_mode(pinned, mode);
    return opaque;
}

/* Every folder above a change is in the upper tree too, with the mode that it had then. So the mode
 * counts only if the trial has made the folder or changed its mode. */
static int add_folder_itself(struct trial_walk *walk, struct trial_change change, bool replaces)
{
    if (S_ISDIR(change.disk.mode)) {
        AUTO_TRIAL_ORIGINAL struct trial_original original = { 0 };
        int result = trial_original_load(walk->changes->trial->folder, change.path, &original);
        if (result < 0)
            return error_errno(walk->error, result, "cannot read the original of %s", change.path);
        bool is_set = replaces || (original.mode && original.mode != change.mode);
        /* A merge opens a read-only folder for a moment, and may have been killed in it. */
        bool left_open = walk->changes->trial->state == WORK_MERGING &&
                         change.disk.mode == (change.mode | S_IWUSR | S_IXUSR);
        if (!left_open && (!is_set || is_new_since(walk, &change.disk)))
            return 0;
        change.same_content = true;
    } else if (change.disk.mode && has_changed_since(walk, change.path, &change.disk)) {
        change.conflict = TRIAL_CHANGED_SINCE;
    } else if (string_list_contains(&walk->changes->trial->folders, change.path)) {
        change.conflict = "is no longer there";
    }
    add_change(walk, change);
    return 0;
}

static int add_path(struct trial_walk *walk, const char *path, bool in_replaced);

static int add_entries(struct trial_walk *walk, const char *path, bool in_replaced)
{
    AUTO_STRINGS struct string_list names = { 0 };
    int result = list_sorted(walk, path, trial_pin(walk->changes->trial, path, NULL), &names);
    walk->depth++;
    for (size_t i = 0; i < names.count && result == 0; i++) {
        AUTO_FREE char *inner = path_join(path, names.items[i]);
        result = add_path(walk, inner, in_replaced);
    }
    walk->depth--;
    return result;
}

static bool has_same_link(int pinned, const char *path)
{
    AUTO_FD int other = nofollow_pin(path, NULL);
    AUTO_FREE char *text = nofollow_link_text(pinned), *other_text = nofollow_link_text(other);
    return text_equal(text, other_text);
}

/* Shells, pagers and the like rewrite these in passing, in the trial and outside it, and the trial
 * is not shown them. To merge one would be a conflict, or would lose the person's own history. */
static bool is_history(const struct trial_walk *walk, const char *path)
{
    static const char *const patterns[] = { ".*_history",
                                            ".lesshst",
                                            ".viminfo",
                                            ".wget-hsts",
                                            ".zcompdump*",
                                            ".local/state/lesshst",
                                            ".local/share/fish/fish_history" };
    const char *home = walk->changes->run->home;
    if (!path_within(path, home) || text_equal(path, home))
        return false;
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], path + strlen(home) + 1, FNM_PATHNAME) == 0)
            return true;
    return false;
}

static int add_path(struct trial_walk *walk, const char *path, bool in_replaced)
{
    /* It was made only for the trial's own cache to be mounted on. */
    if (text_equal(path, walk->cache) && !nofollow_stat_path(path).mode)
        return 0;
    struct file_stat own;
    AUTO_FD int pinned = trial_pin(walk->changes->trial, path, &own);
    /* A live trial may have removed it. */
    if (pinned < 0)
        return pinned == -ENOENT ? 0 : error_errno(walk->error, pinned, "cannot examine %s", path);
    struct trial_change change = { (char *)path, nofollow_stat_path(path), own.mode, own.size,
                                   .modified_ns = own.modified_ns };
    bool was_folder = S_ISDIR(change.disk.mode);
    if (S_ISDIR(own.mode)) {
        bool replaces = in_replaced || is_opaque(pinned);
        fd_close(&pinned);
        return add_folder_itself(walk, change, replaces)
                   ?: (replaces && was_folder ? delete_entries(walk, path, true) : 0)
                   ?: add_entries(walk, path, replaces);
    }
    if (S_ISREG(own.mode) && is_history(walk, path))
        return 0;
    /* A whiteout; or a socket or a FIFO, which is of no use without its process. */
    if (!S_ISREG(own.mode) && !S_ISLNK(own.mode))
        return delete_tree(walk, path, &change.disk);
    if (S_ISLNK(own.mode) && S_ISLNK(change.disk.mode) && has_same_link(pinned, path))
        return 0;
    change.mode &= S_IFMT | ACCESSPERMS;
    if (change.disk.mode && has_changed_since(walk, change.path, &change.disk))
        change.conflict = TRIAL_CHANGED_SINCE;
    int result = was_folder ? delete_entries(walk, path, false) : 0;
    add_change(walk, change);
    return result;
}

/* The broker keeps the run out of these, but they may have moved since. */
static bool touches_own_folder(const struct trial_walk *walk, const struct trial_change *change)
{
    for (size_t i = 0; i < walk->forbidden.count; i++)
        if (path_within(change->path, walk->forbidden.items[i]) ||
            (!S_ISDIR(change->mode) && path_within(walk->forbidden.items[i], change->path)))
            return true;
    return false;
}

static bool is_mounted_on(const char *path)
{
    AUTO_FD int pinned = nofollow_pin(path, NULL);
    struct statx info;
    return statx(pinned, "", AT_EMPTY_PATH, 0, &info) == 0 &&
           (info.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

static const char *find_obstacle(const struct trial_walk *walk, const struct trial_change *change)
{
    if (touches_own_folder(walk, change))
        return "belongs to gatehouse";
    if (change->same_content)
        return change->disk.uid == geteuid() || geteuid() == 0 ? NULL : "is another user's";
    if (change->disk.mode && is_mounted_on(change->path))
        return "is a mount point";
    AUTO_FREE char *above = path_parent(change->path);
    struct file_stat folder;
    AUTO_FD int pinned = nofollow_pin(above, &folder);
    /* The owner of a folder can give themselves the right. */
    if (!S_ISDIR(folder.mode) || faccessat(pinned, "", W_OK, AT_EMPTY_PATH | AT_EACCESS) == 0 ||
        (errno == EACCES && folder.uid == geteuid()))
        return NULL;
    return "lies in a folder that you cannot write";
}

/* `git status` rewrites the index, in the trial and outside it. */
static bool is_refreshed_index(const struct trial_changes *changes, size_t at)
{
    const struct trial_change *change = &changes->items[at];
    if (!change->conflict || !text_ends(change->path, "/.git/index"))
        return false;
    AUTO_FREE char *git_folder = path_parent(change->path);
    return !(at > 0 && path_within(change[-1].path, git_folder)) &&
           !(at + 1 < changes->count && path_within(change[1].path, git_folder));
}

static void keep_real_changes(struct trial_walk *walk)
{
    struct trial_changes *changes = walk->changes;
    for (size_t i = 0; i < changes->count; i++) {
        if (!is_refreshed_index(changes, i))
            continue;
        changes->items[i].same_content = true;
        changes->items[i].mode = changes->items[i].disk.mode;
    }
    size_t kept = 0;
    for (struct trial_change *at = changes->items; at < changes->items + changes->count; at++) {
        if (at->same_content && at->mode == at->disk.mode) {
            free(at->path);
            buffer_release(&at->content);
            continue;
        }
        at->conflict = at->conflict ?: find_obstacle(walk, at);
        changes->items[kept++] = *at;
    }
    changes->count = kept;
}

int trial_changes_find(const struct trial *trial, const struct audit_run *run,
                       struct trial_changes *changes, struct error *error)
{
    *changes = (struct trial_changes){ .trial = trial, .run = run };
    AUTO_FREE char *cache = path_join(run->home, ".cache");
    struct trial_walk walk = { changes, .cache = cache, .error = error };
    xdg_dir_add_forbidden(&walk.forbidden);
    load_checked(&walk);
    int result = 0;
    for (size_t i = 0; i < trial->folders.count && result == 0; i++)
        result = add_path(&walk, trial->folders.items[i], false);
    if (result == 0)
        result = trial_content_settle(changes, error);
    if (result == 0)
        keep_real_changes(&walk);
    string_list_release(&walk.forbidden);
    hash_table_release(&walk.checked, NULL);
    return result;
}

void trial_changes_release(struct trial_changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        free(changes->items[i].path);
        buffer_release(&changes->items[i].content);
    }
    free(changes->items);
    *changes = (struct trial_changes){ 0 };
}

const char *trial_change_word(const struct trial_change *change)
{
    return compare_word(change->disk.mode, change->mode, change->same_content);
}

/* Takes over the pinned file. */
static int open_content(int pinned, uint32_t mode)
{
    AUTO_FD int fd = pinned;
    if (S_ISREG(mode))
        return nofollow_reopen(fd, O_RDONLY);
    AUTO_FREE char *text = S_ISLNK(mode) ? nofollow_link_text(fd) : NULL;
    return text ? run_tool_text_file(text, strlen(text)) : -ENOENT;
}

int trial_change_open_old(const struct trial_change *change)
{
    struct file_stat info;
    int pinned = nofollow_pin(change->path, &info);
    return open_content(pinned, info.mode);
}

int trial_change_open_new(const struct trial_changes *changes, const struct trial_change *change)
{
    if (change->is_rewritten)
        return run_tool_text_file(buffer_text(&change->content), change->content.length);
    struct file_stat info;
    int pinned = trial_pin(changes->trial, change->path, &info);
    return open_content(pinned, info.mode);
}
