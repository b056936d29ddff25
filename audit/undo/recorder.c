#include "audit/undo/recorder.h"

#include "share/base/memory.h"
#include "share/base/path.h"

#include <fcntl.h>

enum { MAX_ORPHANS = 256 };

/* A change between recorder_before and recorder_after. */
struct pending {
    struct recorder *recorder;
    const struct journal_change *change;
    struct error *error;
    bool lossy;
    struct turn turn;
    struct record common;
    struct file_stat at;
    struct file_stat from;
    bool at_named; /* false where a descriptor's file is no longer at its path */
    bool from_named;

    bool written;
    bool moves;
    bool creates;
    bool saves; /* the content at the name, */
    bool gone;  /* which is its last */
    struct kept kept;
};

void recorder_init(struct recorder *recorder, const struct shelf *shelf, int64_t cap,
                   unsigned flags)
{
    *recorder = (struct recorder){ .shelf = shelf, .flags = flags };
    recorder->settled = lseek(shelf->log, 0, SEEK_END);
    keeper_init(&recorder->keeper, shelf, cap);
    turns_init(&recorder->turns);
    if (!(flags & RECORD_BY_UNDO))
        recorder->turns.shared_fd = shelf->log;
}

void recorder_release(struct recorder *recorder)
{
    keeper_release(&recorder->keeper);
    while (recorder->orphan_count)
        close(recorder->orphans[--recorder->orphan_count]);
    free(TAKE(recorder->orphans));
}

static int write_record(struct pending *pending, struct record record)
{
    record.id = pending->common.id;
    record.command = pending->common.command;
    record.flags |= pending->common.flags;
    int result = shelf_append(pending->recorder->shelf, &record);
    pending->written |= result == 0;
    if (result < 0 && !pending->lossy)
        return error_errno(pending->error, result, "cannot write the undo journal");
    return 0;
}

static int write_with_xattrs(struct pending *pending, struct record record, int pinned)
{
    AUTO_BUFFER struct buffer block = { 0 };
    disk_get_xattrs(pinned, &block);
    record.flags |= RECORD_HAS_XATTRS;
    record.xattrs = block.data;
    record.xattrs_size = block.length;
    return write_record(pending, record);
}

static int save_content(struct pending *pending, struct record *record)
{
    bool deletes = record->type == RECORD_DELETE;
    int result = keeper_save(&pending->recorder->keeper, pending->change->at.object, record->path,
                             &record->facts, deletes, &pending->kept, pending->error);
    /* Once it is overwritten, content that was given up is not asked about again. */
    pending->saves = result == 0 || !deletes;
    pending->gone = deletes && record->facts.links == 1;
    record->value = pending->kept.number;
    return pending->lossy ? 0 : result;
}

static int record_modify(struct pending *pending, const char *path)
{
    struct record record = { RECORD_MODIFY, .facts = pending->at, .path = path };
    int result = save_content(pending, &record);
    return result < 0 ? result : write_record(pending, record);
}

static void watch_orphan(struct recorder *recorder, int pinned, const struct file_stat *facts)
{
    if (!S_ISREG(facts->mode) || facts->links < 2 || !keeper_covers(&recorder->keeper, facts))
        return;
    AUTO_FD int fd = disk_open(pinned, O_RDONLY);
    if (fd < 0 || !disk_has_writer(fd))
        return;
    pthread_mutex_lock(&recorder->keeper.lock);
    if (!recorder->orphans)
        recorder->orphans = memory_resize(NULL, MAX_ORPHANS, sizeof(int));
    if (recorder->orphan_count < MAX_ORPHANS)
        recorder->orphans[recorder->orphan_count++] = fd_take(&fd);
    pthread_mutex_unlock(&recorder->keeper.lock);
}

static int record_delete(struct pending *pending)
{
    const struct file_stat *facts = &pending->at;
    const char *path = pending->change->at.path;
    int pinned = pending->change->at.object;
    AUTO_FREE char *text = S_ISLNK(facts->mode) ? disk_link_text(pinned) : NULL;
    struct record record = { RECORD_DELETE, .facts = *facts, .path = path, .other = text };
    watch_orphan(pending->recorder, pinned, facts);
    int result = save_content(pending, &record);
    if (result < 0)
        return result;
    bool restorable = record.value || !S_ISREG(facts->mode) || !facts->size;
    return restorable ? write_with_xattrs(pending, record, pinned) : write_record(pending, record);
}

static int record_create(struct pending *pending, uint32_t mode)
{
    struct record record = { RECORD_CREATE, .path = pending->change->at.path };
    record.facts.mode = mode & S_IFMT;
    return write_record(pending, record);
}

static int record_rename(struct pending *pending)
{
    const struct journal_change *change = pending->change;
    const struct journal_name *at = &change->at;
    struct record seen = { RECORD_SEEN, .facts = pending->at, .path = at->path };
    struct record move = { change->exchange ? RECORD_EXCHANGE : RECORD_RENAME,
                           .facts = pending->from, .path = at->path, .other = change->from.path };
    int result = 0;
    if (!pending->from.mode || identity_equal(&pending->at.identity, &pending->from.identity))
        return 0;
    if (pending->at.mode)
        result = change->exchange ? write_record(pending, seen) : record_delete(pending);
    pending->moves = true;
    return result < 0 ? result : write_record(pending, move);
}

static int record_link(struct pending *pending)
{
    const struct journal_change *change = pending->change;
    const struct file_stat *facts = &pending->from;
    if (pending->at.mode || S_ISDIR(facts->mode) || (pending->from_named && !facts->mode))
        return 0;
    if (!pending->from_named) {
        pending->creates = !facts->links;
        return record_create(pending, facts->mode ? facts->mode : S_IFREG);
    }
    return write_record(pending,
                        (struct record){ RECORD_LINK, .facts = *facts, .path = change->at.path,
                                         .other = change->from.path });
}

static int record_change(struct pending *pending)
{
    const struct journal_change *change = pending->change;
    const struct file_stat *facts = &pending->at;
    const char *path = pending->at_named ? change->at.path : "";
    enum op op = change->op;
    if (op == OP_RENAME)
        return record_rename(pending);
    if (op == OP_LINK)
        return record_link(pending);
    if (!facts->mode && op != OP_DELETE && change->at.parent >= 0) {
        pending->creates = op == OP_CREATE || op == OP_MODIFY;
        return record_create(pending, op == OP_MKDIR     ? S_IFDIR
                                      : op == OP_SYMLINK ? S_IFLNK
                                                         : S_IFREG);
    }
    if (!facts->links || op == OP_MKDIR || op == OP_SYMLINK)
        return 0;
    if (op == OP_DELETE)
        return record_delete(pending);
    if (op == OP_CREATE || op == OP_MODIFY)
        return S_ISREG(facts->mode) ? record_modify(pending, path) : 0;
    struct record record = { RECORD_ATTRIBUTES, .facts = *facts, .path = path };
    return op == OP_XATTR ? write_with_xattrs(pending, record, change->at.object)
                          : write_record(pending, record);
}

static bool leads_to(const char *path, int pinned)
{
    struct file_stat found, expected;
    AUTO_FD int fd = path[0] == '/' ? disk_pin(path, &found) : -1;
    return fd >= 0 && disk_facts(pinned, "", &expected) == 0 &&
           identity_equal(&found.identity, &expected.identity);
}

/* Reads the facts again now that nobody else has the file's turn. */
static int refresh(struct pending *pending, const struct journal_name *name,
                   struct file_stat *facts, bool *named)
{
    struct recorder *recorder = pending->recorder;
    if (!name->path)
        return 0;
    int result =
        facts->mode ? keeper_detach(&recorder->keeper, name->object, facts, pending->error) : 0;
    if (result < 0 && !pending->lossy)
        return result;
    if (name->parent < 0) {
        disk_facts(name->object, "", facts);
        *named = leads_to(name->path, name->object);
        return 0;
    }
    struct file_stat present;
    *named = true;
    result = disk_facts(name->parent, name->name, &present);
    bool fresh = identity_equal(&present.identity, &facts->identity);
    if (fresh)
        *facts = present;
    if (fresh && recorder->folders_moved) {
        AUTO_FREE char *parent = path_parent(name->path);
        fresh = facts->mode ? leads_to(name->path, name->object) : leads_to(parent, name->parent);
    }
    if (fresh || pending->lossy || (result < 0 && result != -ENOENT))
        return 0;
    return error_message(pending->error, EAGAIN, "%s changed meanwhile", name->path);
}

static int record_in_turn(struct pending *pending, bool two_ends)
{
    const struct journal_change *change = pending->change;
    int result = refresh(pending, &change->at, &pending->at, &pending->at_named);
    if (result == 0 && two_ends)
        result = refresh(pending, &change->from, &pending->from, &pending->from_named);
    return result < 0 ? result : record_change(pending);
}

static void conclude(struct pending *pending, bool done)
{
    struct recorder *recorder = pending->recorder;
    pending->lossy = true;
    if (done ? pending->moves : pending->written)
        write_record(pending, (struct record){ .type = done ? RECORD_DONE : RECORD_CANCEL });
    if (pending->saves && done)
        keeper_commit(&recorder->keeper, &pending->at, &pending->kept, pending->gone);
    else if (pending->saves)
        keeper_discard(&recorder->keeper, &pending->kept);
    if (done && pending->turn.alone)
        recorder->folders_moved = true;
    turn_end(&recorder->turns, &pending->turn);
    free(pending);
}

int recorder_before(struct recorder *recorder, struct journal_change *change, uint64_t command,
                    bool lossy, struct error *error)
{
    bool two_ends = change->op == OP_RENAME || change->op == OP_LINK;
    struct file_stat at = { 0 };
    change->saved = NULL;
    if (change->at.object >= 0)
        disk_facts(change->at.object, "", &at);
    /* What tar or cp sets through the descriptor of a new file counts as part of making it. */
    if (!two_ends && change->at.parent < 0 && change->op != OP_MODIFY &&
        keeper_is_fresh(&recorder->keeper, &at))
        return 0;
    struct pending *pending = memory_new(sizeof *pending);
    *pending = (struct pending){ recorder, change, error, lossy, .at = at };
    pending->common = (struct record){ .id = keeper_number(&recorder->keeper),
                                       .command = command,
                                       .flags = recorder->flags };
    if (two_ends && change->from.object >= 0)
        disk_facts(change->from.object, "", &pending->from);
    pending->turn = (struct turn){
        .paths = { change->at.path, two_ends ? change->from.path : NULL },
        .inodes = { pending->at.identity.inode, pending->from.identity.inode },
        .alone =
            change->op == OP_RENAME && (S_ISDIR(pending->from.mode) || S_ISDIR(pending->at.mode)),
    };
    turn_take(&recorder->turns, &pending->turn);
    int result = record_in_turn(pending, two_ends);
    if (result < 0)
        conclude(pending, false);
    change->saved = result < 0 ? NULL : pending;
    return result;
}

void recorder_after(struct recorder *recorder, struct journal_change *change, int result,
                    int opened)
{
    struct pending *pending = TAKE(change->saved);
    struct file_stat made;
    if (!pending)
        return;
    if (result >= 0 && pending->creates &&
        (opened >= 0 ? disk_facts(opened, "", &made)
                     : disk_facts(change->at.parent, change->at.name, &made)) == 0)
        keeper_note_made(&recorder->keeper, &made);
    conclude(pending, result >= 0);
}
