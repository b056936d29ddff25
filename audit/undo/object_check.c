#include "audit/undo/object_check.h"

#include "audit/undo/git_files.h"
#include "audit/undo/git_refs.h"
#include "audit/undo/run_tool.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>

enum { SHA256_DIGITS = 64 };

#define GONE "git has pruned objects that it needs"

static int make_parent(const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    return io_make_folders(parent, S_IRWXU);
}

static int write_text(const struct object_check *check, const char *name, const char *text)
{
    AUTO_FREE char *path = path_join(check->folder, name);
    return make_parent(path)
               ?: io_write_file(AT_FDCWD, path, text, strlen(text), S_IRUSR | S_IWUSR);
}

static void borrow(struct object_check *check, const char *path, const char *content)
{
    AUTO_FREE char *link = string_format("%s%s", check->folder, path + strlen(check->repository));
    if (make_parent(link) == 0 && symlink(content, link) == 0)
        check->partial |= text_ends(path, ".promisor");
}

static void borrow_restored(struct object_check *check)
{
    const struct comparison *comparison = check->restore->comparison;
    size_t end, first = compare_range(comparison, check->repository, &end);
    for (const struct difference *file = &comparison->items[first]; file < &comparison->items[end];
         file++) {
        struct git_path place = git_path_of(file->path);
        if (restore_step_of(check->restore, file)->outcome != OUTCOME_RESTORED ||
            !S_ISREG(file->wanted.facts.mode) || place.part != GIT_PART_OBJECTS ||
            place.folder_length != strlen(check->repository))
            continue;
        AUTO_FREE char *saved = string_format("%s/" JOURNAL_SAVED "/%s", comparison->journal->path,
                                              journal_dir_content_name(file->wanted.saved).text);
        borrow(check, file->path, file->wanted.source == SOURCE_LIVE ? file->then->path : saved);
    }
}

/* What git looks for in a git folder itself, and not in an alternate. */
static void borrow_present(struct object_check *check)
{
    AUTO_STRINGS struct string_list paths = { 0 };
    AUTO_FREE char *packs = path_join(check->repository, "objects/pack");
    nofollow_children(check->repository, &paths);
    nofollow_children(packs, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *name = path_name(paths.items[i]);
        check->partial |= text_ends(name, ".promisor");
        if (text_equal(name, "shallow") || text_starts(name, "sharedindex."))
            borrow(check, paths.items[i], paths.items[i]);
    }
}

/* Returns whether the ids are SHA-256. */
static bool list_tips(struct object_check *check)
{
    AUTO_GIT_REFS struct git_refs refs = { 0 };
    git_refs_read(&refs, check->repository);
    const struct hash_table *tables[] = { &refs.loose, &refs.packed };
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (struct hash_cursor at = { 0 }; hash_table_next(tables[i], &at);)
            if (git_is_object_id(git_refs_value(&refs, at.key)))
                buffer_add_format(&check->tips, "^%s\n", git_refs_value(&refs, at.key));
    return strcspn(buffer_text(&check->tips), "\n") > SHA256_DIGITS;
}

static int make_folder(struct object_check *check, bool sha256)
{
    if (check->folder)
        return 0;
    check->folder = path_join(check->restore->comparison->journal->path, "check");
    AUTO_FREE char *objects = string_format("%s/objects\n", check->repository);
    sha256 |= list_tips(check);
    const char *config = sha256 ? "[core]\nrepositoryFormatVersion = 1\n"
                                  "[extensions]\nobjectFormat = sha256\n"
                                : "";
    int result = io_remove_tree(AT_FDCWD, check->folder)
                 ?: write_text(check, "HEAD", "ref: refs/heads/none\n")
                 ?: write_text(check, "refs/.keep", "")
                 ?: write_text(check, "config", config)
                 ?: write_text(check, "objects/info/alternates", objects);
    if (result < 0)
        return error_errno(&check->error, result, "cannot make %s", check->folder);
    borrow_present(check);
    borrow_restored(check);
    return 0;
}

/* A commit graph can list commits that are gone. */
static bool walk(struct object_check *check, const char *input, const char *option)
{
    const char *objects = check->partial ? "--no-object-names" : "--objects";
    const char *const arguments[] = {
        "--git-dir=.", "-c", "core.commitGraph=false", "rev-list", "--quiet", objects, "--stdin",
        option,        NULL,
    };
    AUTO_BUFFER struct buffer output = { 0 };
    int status =
        run_tool_git(check->workspace, check->folder, arguments, input, &output, &check->error);
    check->pruned = status > 0;
    if (check->pruned)
        error_message(&check->error, ENOENT, GONE);
    return status == 0;
}

bool object_check_has(struct object_check *check, const struct string_list *ids)
{
    if (!ids->count)
        return true;
    if (make_folder(check, strlen(ids->items[0]) == SHA256_DIGITS) < 0)
        return false;
    AUTO_BUFFER struct buffer input = { 0 };
    for (size_t i = 0; i < ids->count; i++)
        buffer_add_format(&input, "%s\n", ids->items[i]);
    /* The tips only save time, and one of them may itself be broken. */
    AUTO_FREE char *bounded = string_format("%s%s", input.data, buffer_text(&check->tips));
    return walk(check, bounded, NULL) || (check->tips.length && walk(check, input.data, NULL));
}

bool object_check_has_index(struct object_check *check, int fd)
{
    AUTO_BUFFER struct buffer content = { 0 };
    git_read_and_close(fd, &content);
    if (make_folder(check, false) < 0)
        return false;
    AUTO_FREE char *index = path_join(check->folder, "index");
    int result =
        io_write_file(AT_FDCWD, index, buffer_text(&content), content.length, S_IRUSR | S_IWUSR);
    if (result < 0)
        error_errno(&check->error, result, "cannot write %s", index);
    return result == 0 && (check->partial || walk(check, "", "--indexed-objects"));
}

/* A ref or a packed ref has an id at the start of its line, and a reflog two on each. */
void object_check_list_mentioned(int fd, struct string_list *ids)
{
    AUTO_BUFFER struct buffer text = { 0 };
    git_read_and_close(fd, &text);
    for (char *rest = text.data; rest;) {
        char *line = strsep(&rest, "\n");
        for (int i = 0; i < 2 && line; i++) {
            const char *word = strsep(&line, " ");
            if (git_is_object_id(word))
                string_list_add(ids, word);
        }
    }
}

bool object_check_has_mentioned(struct object_check *check, int fd)
{
    AUTO_STRINGS struct string_list ids = { 0 };
    object_check_list_mentioned(fd, &ids);
    return object_check_has(check, &ids);
}

void object_check_release(struct object_check *check)
{
    if (check->folder)
        io_remove_tree(AT_FDCWD, check->folder);
    free(TAKE(check->folder));
    buffer_release(&check->tips);
}
