/* The reflogs of refs that are not a --worktree run's own. The stash is one: each line of its
 * reflog is an entry, and the run may add entries and drop those again. */
#include "supervisor/broker/calls/worktree_state.h"

#include "audit/undo/git_refs.h"
#include "policies/content/plain_values.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/serve/install_fd.h"
#include "supervisor/broker/stage/credentials.h"
#include "supervisor/broker/stage/staged_copy.h"

#include <fcntl.h>
#include <sys/mman.h>

enum { MAX_LINE_BYTES = 1 << 20, MAX_LISTED = 100, MAX_MESSAGE_BYTES = 200 };

static struct held_line *find_line(struct call *call, const char *ref)
{
    struct held_line *lines = call->broker->worktree->lines;
    for (size_t i = 0; i < MAX_HELD_LINES; i++)
        if (text_equal(lines[i].ref, ref))
            return &lines[i];
    return NULL;
}

static void release_line(struct held_line *line)
{
    if (line && line->ref) {
        free(TAKE(line->ref));
        fd_close(&line->fd);
    }
}

/* A descriptor of the reflog itself could truncate it, and git writes the line before the move that
 * may yet be refused. */
int worktree_hold_line(struct call *call, const char *ref)
{
    struct worktree_guard *guard = call->broker->worktree;
    int fd = memfd_create("reflog", MFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    struct held_line *line =
        find_line(call, ref) ?: &guard->lines[guard->next_line++ % MAX_HELD_LINES];
    release_line(line);
    *line = (struct held_line){ string_copy(ref), fd };
    AUTO_FD int given = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return given < 0 ? -errno : install_fd_and_reply(call, &given, O_CLOEXEC);
}

/* A line is "OLD NEW WHO WHEN\tMESSAGE". Returns NEW, or NULL. The caller frees it. */
static char *id_in_line(const char *line)
{
    size_t digits = strspn(line, "0123456789abcdef");
    if (line[digits] != ' ')
        return NULL;
    AUTO_FREE char *id = memory_copy(line + digits + 1, strcspn(line + digits + 1, " \n"));
    return git_is_object_id(id) && strlen(id) == digits ? TAKE(id) : NULL;
}

static void read_lines(struct call *call, const char *name, struct string_list *lines)
{
    AUTO_BUFFER struct buffer text = { 0 };
    worktree_read(call, name, &text);
    for (const char *at = buffer_text(&text); *at; at += *at == '\n') {
        size_t length = strcspn(at, "\n");
        string_list_give(lines, memory_copy(at, length));
        at += length;
    }
    /* Git would not read a last line that has no newline. */
    if (text.length && (text.data[text.length - 1] != '\n' || strlen(text.data) != text.length))
        string_list_add(lines, "?");
}

static int append_line(struct call *call, const char *ref, const struct buffer *line)
{
    AUTO_FREE char *name = path_join("logs", ref);
    AUTO_FREE char *path = worktree_path_of(call, name);
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FD int folder = nofollow_pin(parent, NULL);
    AUTO_BUFFER struct buffer text = { 0 };
    struct stat info = { 0 }, like = { 0 };
    bool exists = fstatat(folder, path_name(path), &info, AT_SYMLINK_NOFOLLOW) == 0;
    worktree_read(call, name, &text);
    if (folder < 0 || fstat(folder, &like) < 0 || text.length != (size_t)info.st_size)
        return 0;
    buffer_add(&text, line->data, line->length);
    like.st_mode = (exists ? info : like).st_mode & DEFFILEMODE;
    like.st_atim.tv_nsec = like.st_mtim.tv_nsec = UTIME_NOW;
    AUTO_FD int fd = memory_file_new(&text, &like);
    struct error ignored;
    const struct staged_target target = { path, folder, exists ? &info : NULL, NULL };
    return fd < 0 ? fd
                  : staged_copy_land(call->broker, &(struct staged_copy){ .fd = fd }, &target,
                                     call->process, &ignored);
}

/* Empty unless the run has written exactly one line. */
static void read_held_line(struct call *call, const char *ref, struct buffer *text)
{
    const struct held_line *line = find_line(call, ref);
    if (!line || io_read_file(AT_FDCWD, fd_path(line->fd).text, MAX_LINE_BYTES, text) < 0 ||
        strcspn(buffer_text(text), "\n") + 1 != text->length ||
        text->data[text->length - 1] != '\n')
        buffer_release(text);
}

int worktree_add_held_line(struct call *call, const char *ref)
{
    AUTO_BUFFER struct buffer line = { 0 };
    read_held_line(call, ref, &line);
    release_line(find_line(call, ref));
    return line.length ? append_line(call, ref, &line) : 0;
}

static bool may_drop(struct call *call, const char *id)
{
    return id && hash_table_get(&call->broker->worktree->stashed, id, strcspn(id, " "));
}

void worktree_note_stashed(struct call *call, const char *id)
{
    struct worktree_guard *guard = call->broker->worktree;
    hash_table_put(&guard->stashed, id, strcspn(id, " "), guard);
}

bool worktree_keeps_stash(struct call *call, const struct ref_change *change)
{
    AUTO_STRINGS struct string_list lines = { 0 };
    read_lines(call, "logs/" STASH_REF, &lines);
    AUTO_FREE char *top = NULL;
    bool lists_old = false, lists_new = false;
    for (size_t i = 0; i < lines.count; i++) {
        free(top);
        top = id_in_line(lines.items[i]);
        lists_old |= text_equal(top, change->old);
        lists_new |= text_equal(top, change->new);
    }
    if (change->old && !lists_old && !may_drop(call, change->old))
        return false;
    /* After a drop, the ref follows its reflog. */
    if (text_equal(top, change->new))
        return true;
    AUTO_BUFFER struct buffer line = { 0 };
    read_held_line(call, STASH_REF, &line);
    AUTO_FREE char *pushed = id_in_line(buffer_text(&line));
    if (!pushed || !text_equal(pushed, change->new) || (lists_new && !may_drop(call, pushed)))
        return false;
    worktree_note_stashed(call, pushed);
    return true;
}

int worktree_drop_stash_entries(struct call *call, const struct string_list *entries)
{
    AUTO_WORKTREE_QUESTION struct worktree_question question = { STASH_REF, .deletes = true };
    /* The policy asks about `git stash drop` and the like, and shows the entries then. */
    bool allowed = worktree_caller_was_allowed(call, "stash reflog update-ref") ||
                   (entries->count && worktree_rule_allows(call, STASH_REF));
    for (size_t i = 0; i < entries->count && !allowed; i++) {
        const char *entry = entries->items[i];
        int result = may_drop(call, entry) ? 0 : worktree_find_answer(call, entry);
        if (result < 0)
            return result;
        if (result == 0)
            continue;
        string_list_add(&question.keys, entry);
        if (question.keys.count > MAX_LISTED)
            continue;
        const char *message = entry + strcspn(entry, " ");
        buffer_add_byte(&question.preview, '-');
        text_add_safe(&question.preview, message, strnlen(message, MAX_MESSAGE_BYTES), false);
        buffer_add_byte(&question.preview, '\n');
    }
    size_t count = question.keys.count;
    buffer_add_format(&question.effect, "drops %zu stash entr%s that this run did not make", count,
                      count == 1 ? "y" : "ies");
    if (count)
        return worktree_ask(call, &question);
    for (size_t i = 0; i < entries->count; i++)
        worktree_note_stashed(call, entries->items[i]);
    return 0;
}

/* A drop rewrites the first id of the next line, so lines are compared from their second. */
static bool is_same_entry(const char *old, const char *new)
{
    size_t digits = strspn(old, "0123456789abcdef");
    return strspn(new, "0123456789abcdef") == digits && text_equal(old + digits, new + digits);
}

static int replace_stash_log(struct call *call, const char *source)
{
    AUTO_STRINGS struct string_list old = { 0 }, new = { 0 }, dropped = { 0 };
    read_lines(call, "logs/" STASH_REF, &old);
    if (source)
        read_lines(call, source, &new);
    size_t kept = 0;
    for (size_t i = 0; i < old.count; i++) {
        const char *line = old.items[i];
        AUTO_FREE char *id = id_in_line(line);
        if (kept < new.count && is_same_entry(line, new.items[kept]))
            kept++;
        else
            string_list_give(&dropped,
                             string_format("%s %s", id ?: "?", (strchr(line, '\t') ?: "\t") + 1));
    }
    int result = worktree_drop_stash_entries(call, &dropped);
    /* Without the lock, somebody could add an entry between this check and the change. */
    bool only_drops = kept == new.count && (worktree_holds_lock(call, STASH_REF) ||
                                            (dropped.count && !may_drop(call, dropped.items[0])));
    return result || only_drops ? result : worktree_ask_by_name(call, "logs/" STASH_REF, !source);
}

/* `git reflog expire --all` rewrites every reflog, so one answer covers them all. */
int worktree_ask_about_reflog(struct call *call, const char *ref)
{
    AUTO_FREE char *name = path_join("logs", ref);
    int result = worktree_rule_allows(call, name) ? 0 : worktree_find_answer(call, "reflogs");
    if (result != WORKTREE_UNANSWERED)
        return result;
    AUTO_FREE char *title = shared_ref_title(ref);
    AUTO_WORKTREE_QUESTION struct worktree_question question = { .name = name };
    string_list_add(&question.keys, "reflogs");
    buffer_add_format(&question.effect,
                      "erases earlier positions of %s, and maybe of other refs, from the reflogs "
                      "by which lost commits are found",
                      title);
    return worktree_ask(call, &question);
}

int worktree_replace_reflog(struct call *call, const char *source, const char *ref)
{
    if (text_equal(ref, STASH_REF))
        return replace_stash_log(call, source);
    AUTO_FREE char *value = worktree_ref_value(call, ref);
    AUTO_FREE char *name = path_join("logs", ref);
    /* Git deletes a ref's reflog before the ref, and renames it before it makes the new ref. */
    if (!source && worktree_holds_lock(call, ref))
        return worktree_change_ref(call, ref, NULL);
    bool is_unused = !value && !worktree_stat(call, name).mode;
    return is_unused || worktree_owns_ref(call, ref, value) ? 0
                                                            : worktree_ask_about_reflog(call, ref);
}

int worktree_check_stash_pop(struct call *call)
{
    AUTO_STRINGS struct string_list operands = { 0 };
    if (!worktree_caller_runs(call, "stash", &operands) || operands.count != 1 ||
        !value_is_one_of(operands.items[0], "pop apply"))
        return 0;
    call_lock_repositories(call);
    AUTO_STRINGS struct string_list lines = { 0 }, ids = { 0 };
    read_lines(call, "logs/" STASH_REF, &lines);
    for (size_t i = lines.count; i > 0; i--)
        string_list_give(&ids, id_in_line(lines.items[i - 1]) ?: string_copy("?"));
    worktree_list_table_stash(call, &ids);
    size_t above = 0;
    while (above < ids.count && !may_drop(call, ids.items[above]))
        above++;
    if (!above)
        return 0;
    AUTO_FREE char *advice =
        above < ids.count ? string_format("name this run's own, as in `git stash %s stash@{%zu}`",
                                          operands.items[0], above)
                          : string_copy("this run has none");
    AUTO_FREE char *why = string_format(
        "all worktrees share the stash, and its newest entry is somebody else's; %s", advice);
    AUTO_FREE char *path = worktree_path_of(call, STASH_REF);
    return call_refuse(call, &(struct request){ KIND_READ, OP_READ, .target = path }, why);
}
