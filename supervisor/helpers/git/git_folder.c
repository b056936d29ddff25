#include "supervisor/helpers/git/git_folder.h"

#include "policies/content/git_config.h"
#include "share/base/hash_table.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/helpers/git/reftable.h"

#include <fcntl.h>
#include <sys/stat.h>

enum {
    MAX_FILE_BYTES = 64 << 20,
    REFLOG_TAIL_BYTES = 16 << 10,
    MAX_DEPTH = 64,
    MAX_ALTERNATES = 16
};

struct tip_list {
    struct buffer *ids;
    struct hash_table seen;
    int result;
};

/* Reads the last tail_bytes of a regular file, or all of it if that is 0. */
static int read_regular(const char *path, off_t tail_bytes, struct buffer *text)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return -errno;
    if (!S_ISREG(info.st_mode))
        return S_ISDIR(info.st_mode) ? -EISDIR : -EINVAL;
    if (tail_bytes && info.st_size > tail_bytes)
        lseek(fd, -tail_bytes, SEEK_END);
    return io_read_all(fd, MAX_FILE_BYTES, text);
}

static void note_result(struct tip_list *list, int result)
{
    if (result < 0 && result != -ENOENT && result != -ENOTDIR)
        list->result = result;
}

static void add_tip(struct tip_list *list, const struct git_id *id)
{
    struct git_id none = { .size = id->size };
    if (list->seen.count >= GIT_MAX_TIPS)
        list->result = -EFBIG;
    else if (!git_id_equal(id, &none) && !hash_table_put(&list->seen, id, sizeof *id, list))
        git_ids_add(list->ids, id);
}

/* Loose refs, packed-refs and FETCH_HEAD start their lines with an id. In a reflog the second id is
 * the value that the ref was given. */
static int add_lines(struct tip_list *list, const char *path, bool reflog)
{
    AUTO_BUFFER struct buffer text = { 0 };
    int result = read_regular(path, reflog ? REFLOG_TAIL_BYTES : 0, &text);
    for (size_t at = 0; result == 0 && at < text.length; at += strcspn(text.data + at, "\n") + 1) {
        const char *line = text.data + at;
        struct git_id id;
        bool found = git_id_parse(line, &id);
        if (found && reflog)
            found = line[2 * id.size] == ' ' && git_id_parse(line + 2 * id.size + 1, &id);
        if (found)
            add_tip(list, &id);
    }
    return result;
}

static void add_file(struct tip_list *list, const char *folder, const char *name, bool reflog)
{
    AUTO_FREE char *path = path_join(folder, name);
    note_result(list, add_lines(list, path, reflog));
}

/* Sorted, which puts branches before remotes and tags. */
static void list_paths(struct tip_list *list, const char *folder, struct string_list *paths)
{
    AUTO_DIR DIR *dir = opendir(folder);
    if (!dir)
        note_result(list, -errno);
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (entry->d_name[0] != '.')
            string_list_give(paths, path_join(folder, entry->d_name));
    string_list_sort(paths);
}

static void add_loose_refs(struct tip_list *list, const char *folder, int depth)
{
    AUTO_STRINGS struct string_list paths = { 0 };
    list_paths(list, folder, &paths);
    for (size_t i = 0; i < paths.count && list->result == 0; i++) {
        int result = add_lines(list, paths.items[i], false);
        if (result == -EISDIR && depth < MAX_DEPTH)
            add_loose_refs(list, paths.items[i], depth + 1);
        else
            note_result(list, result);
    }
}

static int add_table(struct tip_list *list, const char *path)
{
    AUTO_BUFFER struct buffer table = { 0 }, ids = { 0 };
    int result = read_regular(path, 0, &table);
    if (result == 0 && !reftable_list_ids(&table, git_folder_id_size(), &ids))
        return -EBADMSG;
    FOR_EACH_GIT_ID (id, &ids)
        add_tip(list, id);
    return result;
}

/* Newest first. A table that has gone was merged into one that is not on this list. */
static void add_reftables(struct tip_list *list, const char *folder)
{
    AUTO_FREE char *index = path_join(folder, "reftable/tables.list");
    AUTO_BUFFER struct buffer names = { 0 };
    note_result(list, read_regular(index, 0, &names));
    while (names.length && list->result == 0) {
        const char *newline = memrchr(names.data, '\n', names.length);
        const char *name = newline ? newline + 1 : names.data;
        AUTO_FREE char *path = string_format("%s/reftable/%s", folder, name);
        if (*name)
            list->result = add_table(list, path) ?: list->result;
        buffer_resize(&names, newline ? (size_t)(newline - names.data) : 0);
    }
}

static void add_worktree(struct tip_list *list, const char *folder)
{
    static const char *const names[] = { "HEAD", "ORIG_HEAD", "MERGE_HEAD" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        add_file(list, folder, names[i], false);
    add_reftables(list, folder);
    AUTO_FREE char *refs = path_join(folder, "refs");
    add_loose_refs(list, refs, 0);
}

/* The branch that is checked out, so that it comes before the other branches. */
static void add_branch(struct tip_list *list, const char *own)
{
    AUTO_FREE char *path = path_join(own, "HEAD");
    AUTO_BUFFER struct buffer head = { 0 };
    if (read_regular(path, 0, &head) < 0 || !text_starts(buffer_text(&head), "ref: refs/"))
        return;
    head.data[strcspn(head.data, "\n")] = '\0';
    add_lines(list, head.data + strlen("ref: "), false);
}

/* Loose refs are read before packed ones, since `git pack-refs` moves them that way. */
int git_folder_list_tips(const char *own, struct buffer *tips)
{
    struct tip_list list = { .ids = tips };
    AUTO_STRINGS struct string_list worktrees = { 0 };
    list_paths(&list, "worktrees", &worktrees);
    string_list_add(&worktrees, ".");

    add_branch(&list, own);
    add_file(&list, own, "HEAD", false);
    add_file(&list, ".", "logs/refs/stash", true);
    for (size_t i = 0; i < worktrees.count; i++)
        add_worktree(&list, worktrees.items[i]);
    add_file(&list, ".", "packed-refs", false);
    for (size_t i = 0; i < worktrees.count; i++) {
        add_file(&list, worktrees.items[i], "FETCH_HEAD", false);
        add_file(&list, worktrees.items[i], "logs/HEAD", true);
    }
    hash_table_release(&list.seen, NULL);
    return list.result;
}

size_t git_folder_id_size(void)
{
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_GIT_CONFIG struct git_config config = { 0 };
    if (read_regular("config", 0, &text) == 0)
        git_config_parse(&text, &config);
    const char *format = git_config_value(&config, "extensions.objectformat");
    return text_equal(format, "sha256") ? GIT_SHA256_SIZE : GIT_SHA1_SIZE;
}

static void add_alternates_of(const char *objects, struct string_list *folders)
{
    AUTO_FREE char *path = path_join(objects, "info/alternates");
    AUTO_BUFFER struct buffer text = { 0 };
    if (read_regular(path, 0, &text) < 0)
        return;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        AUTO_FREE char *written = *line == '/' ? string_copy(line) : path_join(objects, line);
        AUTO_FREE char *real = *line ? realpath(written, NULL) : NULL;
        if (real && text_equal(path_name(real), "objects") && folders->count < MAX_ALTERNATES)
            string_list_give(folders, TAKE(real));
    }
}

void git_folder_list_alternates(struct string_list *folders)
{
    add_alternates_of("objects", folders);
    for (size_t i = 0; i < folders->count; i++)
        add_alternates_of(folders->items[i], folders);
}
