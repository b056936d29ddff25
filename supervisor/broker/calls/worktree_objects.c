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
#define FALSE_NAME "its content is not what its name stands for"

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

static bool matches(struct call *call, const struct shared_file *file,
                    const struct object_job_request *request)
{
    AUTO_FD int fd = nofollow_reopen(file->file->at.object, O_RDONLY);
    AUTO_BUFFER struct buffer input = { 0 }, output = { 0 };
    buffer_add(&input, request, sizeof *request);
    thread_pool_call_blocks(call->source->pool, call->slot);
    return fd >= 0 &&
           job_run_kept(&object_job, call->deps->launcher, &call->broker->worktree->object_job,
                        &input, fd, &output) == 0 &&
           buffer_text(&output)[0] == 1;
}

static bool has_id(struct call *call, const struct shared_file *from, const struct shared_file *to)
{
    bool is_pack = to->kind == SHARED_PACK;
    struct object_job_request request = { .form = is_pack ? OBJECT_PACK : OBJECT_LOOSE };
    return find_id(to, &request.id) && (!is_pack || text_ends(to->name, ".pack")) &&
           matches(call, from, &request);
}

/* Both names are in objects/. It counts as the run's, so that it goes if the run ends first. */
static bool add_link(struct call *call, const char *name, const char *target)
{
    AUTO_FREE char *path = worktree_path_of(call, name);
    if (symlink(target + strlen("objects/"), path) < 0)
        return false;
    worktree_note_made(call, name);
    return true;
}

static void remove_link(struct call *call, const char *name)
{
    AUTO_FREE char *path = worktree_path_of(call, name);
    unlink(path);
    free(worktree_set_made(call->broker->worktree, name, NULL));
}

/* Git verifies only an index that has its pack's name, so both get such names for the moment, in a
 * folder where no other git looks for packs. */
static bool is_true_index(struct call *call, const char *source, const char *index)
{
    AUTO_FREE char *pack = sibling(index, ".pack");
    AUTO_FREE char *pair = string_format("objects/" STAGED_NAME_PREFIX "%jx.pack",
                                         (uintmax_t)worktree_stat(call, source).identity.inode);
    AUTO_FREE char *pair_index = sibling(pair, ".idx");
    bool is_true = add_link(call, pair, pack) && add_link(call, pair_index, source) &&
                   worktree_examine(call, SHARING_VERIFY_PACK, pair, NULL, NULL);
    remove_link(call, pair);
    remove_link(call, pair_index);
    return is_true;
}

static int refuse(struct call *call, const struct shared_file *at, const char *why)
{
    return call_refuse(call, &at->file->request, why);
}

int worktree_refuse_damage(struct call *call, const struct shared_file *at)
{
    return refuse(call, at, "other worktrees need the repository's objects as they are");
}

/* `git repack` gives its new packs their last names once it has written them all. They have been
 * checked by then, and a pack's name stands for its content. */
static bool gets_last_name(const struct shared_file *from, const struct shared_file *to)
{
    struct git_id id;
    return from->kind == to->kind && text_starts(from->name, PACKS "/.tmp-") && find_id(to, &id) &&
           text_equal(strrchr(from->name, '-'), strrchr(to->name, '-'));
}

static const char *const pack_caches[] = { ".rev", ".mtimes", ".bitmap" };

/* A false commit graph or bitmap would have the next gc drop objects that are in use, so none is
 * kept. With core.sharedRepository git fails unless it finds a pack's cache under its new name. So
 * that has an empty file until the index arrives, before which no git reads it. */
int worktree_drop_cache(struct call *call, const struct shared_file *from,
                        const struct shared_file *to)
{
    const char *extension = strrchr(to->name, '.');
    bool of_pack = false;
    for (size_t i = 0; i < COUNT_OF(pack_caches); i++)
        of_pack |= text_equal(extension, pack_caches[i]);
    if (!of_pack || from->kind != SHARED_TEMPORARY || strcasestr(to->name, "multi-pack-index") ||
        !has_sibling(call, to->name, ".pack") || has_sibling(call, to->name, ".idx"))
        return CALL_DONE;
    int mode = nofollow_grant_owner(from->file->at.object, S_IWUSR);
    int result = result_of(truncate(fd_path(from->file->at.object).text, 0));
    nofollow_restore_mode(from->file->at.object, mode);
    return result;
}

static int remove_pack_caches(struct call *call, const char *index)
{
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(pack_caches) && result == 0; i++) {
        AUTO_FREE char *cache = sibling(index, pack_caches[i]);
        result = worktree_remove(call, cache);
    }
    return result;
}

int worktree_add_object(struct call *call, const struct shared_file *from,
                        const struct shared_file *to)
{
    bool is_checked = gets_last_name(from, to);
    if ((from->kind != SHARED_TEMPORARY && !is_checked) || !text_starts(from->name, "objects/") ||
        to->kind == SHARED_OBJECT_FOLDER)
        return worktree_refuse_damage(call, to);
    if (to->file->at.object >= 0)
        return CALL_DONE;
    if (to->kind == SHARED_PACK_MARK)
        return 0;
    bool is_index = text_ends(to->name, ".idx");
    if (!is_checked &&
        !(is_index ? is_true_index(call, from->name, to->name) : has_id(call, from, to)))
        return refuse(call, to, FALSE_NAME);
    /* The run must not choose a pack's age, nor make an object look old enough to prune. */
    return result_of(utimensat(AT_FDCWD, fd_path(from->file->at.object).text, NULL, 0))
               ?: is_index ? remove_pack_caches(call, to->name)
                           : 0;
}

/* Git LFS believes a stored file that has the right name and size, and discards the true content
 * when somebody adds that later. */
int worktree_add_lfs_object(struct call *call, const struct shared_file *from,
                            const struct shared_file *to)
{
    if (to->file->at.object >= 0)
        return CALL_DONE;
    struct object_job_request request = { .form = OBJECT_LFS };
    bool is_true = git_id_parse(path_name(to->name), &request.id) &&
                   request.id.size == GIT_SHA256_SIZE && matches(call, from, &request);
    return is_true ? 0 : refuse(call, to, FALSE_NAME);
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

/* The pack and its index go at once, since a pack alone looks like one that is still arriving. A
 * multi-pack index goes first: git looks for an object only in the pack that it names. */
static int remove_pack(struct call *call, const struct shared_file *at)
{
    AUTO_FREE char *index = sibling(at->name, ".idx"), *pack = sibling(at->name, ".pack");
    if (has_sibling(call, index, ".keep") ||
        !worktree_examine(call, SHARING_IS_SUPERSEDED, index, NULL, NULL))
        return keep(call, at);
    const char *const names[] = { PACKS "/multi-pack-index",
                                  PACKS "/multi-pack-index.d/multi-pack-index-chain", index, pack };
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(names) && result == 0; i++)
        result = worktree_stat(call, names[i]).mode ? worktree_remove(call, names[i]) : 0;
    return result ?: CALL_DONE;
}

static int remove_object(struct call *call, const struct shared_file *at)
{
    const char *name = at->name;
    if (at->kind == SHARED_LOOSE_OBJECT)
        return is_packed(call, at) ? 0 : keep(call, at);
    if (at->kind == SHARED_PACK)
        return remove_pack(call, at);
    if (at->kind == SHARED_CACHE && text_starts(name, PACKS "/multi-pack-index"))
        return 0;
    bool belongs_to_pack = at->kind != SHARED_TEMPORARY && text_starts(name, PACKS "/");
    return belongs_to_pack && !has_sibling(call, name, ".pack") ? 0 : keep(call, at);
}

int worktree_change_object(struct call *call, const struct shared_file *at)
{
    const struct call_file *file = at->file;
    enum op op = file->request.op;
    if (op == OP_DELETE && !S_ISDIR(file->at.info.st_mode))
        return remove_object(call, at);
    /* It only makes gc keep more of a pack, and git has no use for its content. */
    if (at->kind == SHARED_PACK_MARK && op == OP_CREATE)
        return 0;
    return worktree_refuse_damage(call, at);
}
