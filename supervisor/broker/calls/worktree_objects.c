/* A --worktree run can add to the repository's objects, and cannot make one unreadable. What is
 * reachable never matters: another run may be about to commit an object that nothing names yet.
 *
 * A file takes an object's name only once its content has been checked against that name, and never
 * replaces another. A loose object may go once a pack holds it, and a pack once newer packs hold
 * all of it. The order by age keeps two commands from each removing the copy that the other relies
 * on. */
#include "supervisor/broker/calls/worktree_state.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/stage/staged_copy.h"
#include "supervisor/helpers/git/object_job.h"
#include "supervisor/process/process_table.h"

#include <fcntl.h>

#define PACKS "objects/pack"

/* The id in objects/ab/cdef..., or in objects/pack/PREFIX-ID.EXTENSION. */
static bool find_id(const struct shared_file *at, struct git_id *id)
{
    const char *last = path_name(at->name), *dash = strrchr(last, '-');
    AUTO_FREE char *hex =
        at->kind == SHARED_LOOSE_OBJECT
            ? string_format("%.2s%s", at->name + strlen("objects/"),
                            at->name + strlen("objects/ab/"))
            : memory_copy(dash ? dash + 1 : "", dash ? strcspn(dash + 1, ".") : 0);
    return git_id_parse(hex, id) && text_equal(hex, git_id_hex(id).text);
}

/* The same pack's file with another extension. The caller frees it. */
static char *sibling(const char *name, const char *extension)
{
    return string_format("%.*s%s", (int)(strrchr(name, '.') - name), name, extension);
}

static bool has_sibling(struct call *call, const char *name, const char *extension)
{
    AUTO_FREE char *other = sibling(name, extension);
    return worktree_stat(call, other).mode;
}

static bool has_id(struct call *call, const struct shared_file *from, const struct shared_file *to)
{
    struct object_job_request request = { .is_pack = to->kind == SHARED_PACK };
    AUTO_FD int fd = nofollow_reopen(from->file->at.object, O_RDONLY);
    if (fd < 0 || !find_id(to, &request.id))
        return false;
    AUTO_BUFFER struct buffer input = { 0 }, output = { 0 };
    buffer_add(&input, &request, sizeof request);
    thread_pool_call_blocks(call->source->pool, call->slot);
    return job_run(&object_job, call->deps->launcher, &input, fd, &output) == 0 &&
           buffer_text(&output)[0] == 1;
}

/* Git verifies only an index that has its pack's name, so both get such names for the moment, in a
 * folder where no other git looks for packs. */
static bool is_true_index(struct call *call, const char *source, const char *index)
{
    AUTO_FREE char *pack = sibling(index, ".pack");
    AUTO_FREE char *pair = string_format("objects/" STAGED_NAME_PREFIX "%jx.pack",
                                         (uintmax_t)worktree_stat(call, source).identity.inode);
    AUTO_FREE char *pack_link = worktree_path_of(call, pair);
    AUTO_FREE char *index_link = sibling(pack_link, ".idx");
    bool is_true = symlink(pack + strlen("objects/"), pack_link) == 0 &&
                   symlink(source + strlen("objects/"), index_link) == 0 &&
                   worktree_examine(call, SHARING_VERIFY_PACK, pair, NULL, NULL);
    unlink(pack_link);
    unlink(index_link);
    return is_true;
}

static int refuse(struct call *call, const struct shared_file *at, const char *why)
{
    return call_refuse(call, &at->file->request, why);
}

/* `git repack` gives its new packs their last names once it has written them all. They have been
 * checked by then, and a pack's name stands for its content. */
static bool gets_last_name(const struct shared_file *from, const struct shared_file *to)
{
    struct git_id id;
    return from->kind == to->kind && text_starts(from->name, PACKS "/.tmp-") && find_id(to, &id) &&
           text_equal(strrchr(from->name, '-'), strrchr(to->name, '-'));
}

int worktree_add_object(struct call *call, const struct shared_file *from,
                        const struct shared_file *to)
{
    bool is_checked = gets_last_name(from, to);
    if ((from->kind != SHARED_TEMPORARY && !is_checked) || !text_starts(from->name, "objects/") ||
        to->kind == SHARED_OBJECT_FOLDER)
        return refuse(call, to, "other worktrees need the repository's objects as they are");
    if (to->file->at.object >= 0)
        return CALL_DONE;
    if (to->kind == SHARED_PACK_MARK)
        return 0;
    bool is_index = text_ends(to->name, ".idx");
    if (!is_checked &&
        !(is_index ? is_true_index(call, from->name, to->name) : has_id(call, from, to)))
        return refuse(call, to, "its content is not what its name stands for");
    /* The run must not choose a pack's age, nor make an object look old enough to prune. */
    return result_of(utimensat(AT_FDCWD, fd_path(from->file->at.object).text, NULL, 0));
}

/* The list holds for as long as no pack has come or gone. */
static bool is_packed(struct call *call, const struct shared_file *at)
{
    struct worktree_guard *guard = call->broker->worktree;
    struct file_stat now = worktree_stat(call, PACKS);
    if (now.changed_ns != guard->packs_stat.changed_ns) {
        buffer_release(&guard->packed_loose);
        worktree_examine(call, SHARING_LIST_PACKED_LOOSE, NULL, NULL, &guard->packed_loose);
        git_ids_make_set(&guard->packed_loose);
        guard->packs_stat = now;
    }
    struct git_id id;
    return find_id(at, &id) && git_ids_contain(&guard->packed_loose, &id);
}

/* While a multi-pack index lists a pack, git looks for its objects nowhere else. */
static bool is_superseded(struct call *call, const char *index)
{
    return !has_sibling(call, index, ".keep") &&
           !worktree_stat(call, PACKS "/multi-pack-index").mode &&
           !worktree_stat(call, PACKS "/multi-pack-index.d/multi-pack-index-chain").mode &&
           worktree_examine(call, SHARING_IS_SUPERSEDED, index, NULL, NULL);
}

/* Git takes an error here for damage, and a background gc would then not run again for a day. */
static int keep(struct call *call, const struct shared_file *at)
{
    struct command *command = process_command(call->process);
    bool is_git = command->program && text_equal(path_name(command->program), "git");
    command_unref(command);
    if (!is_git)
        return refuse(call, at, "other worktrees may need it");
    struct worktree_guard *guard = call->broker->worktree;
    if (!guard->told_of_keeping && (at->kind == SHARED_LOOSE_OBJECT || at->kind == SHARED_PACK))
        notices_announce(call->deps->notices, "worktree",
                         "git in this run tried to remove objects that other worktrees may need, "
                         "and they were kept");
    guard->told_of_keeping |= at->kind == SHARED_LOOSE_OBJECT || at->kind == SHARED_PACK;
    return CALL_DONE;
}

static int remove_object(struct call *call, const struct shared_file *at)
{
    const char *name = at->name;
    if (at->kind == SHARED_LOOSE_OBJECT)
        return is_packed(call, at) ? 0 : keep(call, at);
    if (at->kind == SHARED_PACK) {
        /* Both go at once: a pack without an index looks like one that is still arriving. */
        AUTO_FREE char *index = sibling(name, ".idx"), *pack = sibling(name, ".pack");
        if (!is_superseded(call, index))
            return keep(call, at);
        return worktree_remove(call, index) ?: worktree_remove(call, pack) ?: CALL_DONE;
    }
    if (at->kind == SHARED_CACHE && text_starts(name, PACKS "/multi-pack-index"))
        return 0;
    bool belongs_to_pack = at->kind != SHARED_TEMPORARY && text_starts(name, PACKS "/");
    return belongs_to_pack && !has_sibling(call, name, ".pack") ? 0 : keep(call, at);
}

int worktree_change_object(struct call *call, const struct shared_file *at)
{
    const struct call_file *file = at->file;
    mode_t mode = file->at.info.st_mode & ACCESSPERMS;
    enum op op = file->request.op;
    if (op == OP_DELETE && !S_ISDIR(file->at.info.st_mode))
        return remove_object(call, at);
    /* With core.sharedRepository, git gives the group more rights. */
    if (op == OP_CHMOD && (file->mode & mode) == mode && !(file->mode & ~mode & S_IWUSR))
        return 0;
    /* Git has no use for the content of a .promisor file. */
    if (at->kind == SHARED_PACK_MARK && op == OP_CREATE && !has_sibling(call, at->name, ".idx"))
        return 0;
    return refuse(call, at, "other worktrees need the repository's objects as they are");
}
