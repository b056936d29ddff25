#include "supervisor/undo/recorder.h"

#include "share/base/memory.h"
#include "share/base/path.h"

#include <fcntl.h>
#include <string.h>

enum { MOST_ORPHANS = 256 };

/* A change between recorder_before and recorder_after. */
struct pending {
    struct recorder *recorder;
    const struct journal_change *change;
    struct error *error;
    bool lossy;
    struct turn turn;
    struct record common;
    struct facts at;
    struct facts from;
    bool at_named; /* false where a descriptor's file is no longer at its path */
    bool from_named;

    bool written;
    bool moves;
    bool creates;
    struct saving {
        struct facts facts;
        struct kept kept;
        bool gone;
    } *savings;
    size_t saving_count;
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
        return error_set(pending->error, result, "cannot write the undo journal");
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

static int save_content(struct pending *pending, struct record *record, int pinned, bool leaving)
{
    struct saving saving = { .facts = record->facts };
    saving.gone = record->type == RECORD_DELETE && record->facts.links == 1;
    int result = keeper_save(&pending->recorder->keeper, pinned, record->path, &record->facts,
                             leaving, &saving.kept, pending->error);
    if (result < 0 && !pending->lossy)
        return result;
    /* Content that was given up is not asked about again, unless it still is whole elsewhere. */
    if (result < 0 && record->type == RECORD_DELETE)
        return 0;
    record->value = saving.kept.number;
    pending->savings = memory_resize(pending->savings, pending->saving_count + 1, sizeof saving);
    pending->savings[pending->saving_count++] = saving;
    return 0;
}

static int record_modify(struct pending *pending, const char *path, int pinned,
                         const struct facts *facts)
{
    struct record record = { RECORD_MODIFY, .facts = *facts, .path = path };
    int result = save_content(pending, &record, pinned, false);
    return result < 0 ? result : write_record(pending, record);
}

static void watch_orphan(struct recorder *recorder, int pinned, const struct facts *facts)
{
    if (!S_ISREG(facts->mode) || facts->links < 2 || !keeper_covers(&recorder->keeper, facts))
        return;
    AUTO_FD int fd = disk_open(pinned, O_RDONLY);
    if (fd < 0 || !disk_has_writer(fd))
        return;
    pthread_mutex_lock(&recorder->keeper.lock);
    if (!recorder->orphans)
        recorder->orphans = memory_resize(NULL, MOST_ORPHANS, sizeof(int));
    if (recorder->orphan_count < MOST_ORPHANS)
        recorder->orphans[recorder->orphan_count++] = fd_take(&fd);
    pthread_mutex_unlock(&recorder->keeper.lock);
}

/* Without leaving, the file lives on in the run's scratch folders. */
static int record_delete(struct pending *pending, const char *path, int pinned,
                         const struct facts *facts, bool leaving)
{
    AUTO_FREE char *text = S_ISLNK(facts->mode) ? disk_link_text(pinned) : NULL;
    struct record record = { RECORD_DELETE, .facts = *facts, .path = path, .other = text };
    watch_orphan(pending->recorder, pinned, facts);
    int result = save_content(pending, &record, pinned, leaving);
    if (result < 0)
        return result;
    bool restorable = record.value || !S_ISREG(facts->mode) || !facts->size;
    return restorable ? write_with_xattrs(pending, record, pinned) : write_record(pending, record);
}

static int record_create(struct pending *pending, const char *path, uint32_t mode)
{
    struct record record = { RECORD_CREATE, .path = path };
    record.facts.mode = mode & S_IFMT;
    return write_record(pending, record);
}

static int collect(const char *path, const struct facts *facts, void *paths)
{
    words_add(paths, path);
    return 0;
}

/* The paths below a pinned folder, each as "/NAME...", parents first. A scratch folder has another
 * path on the host, and so is found from the descriptor. */
static void list_below(int pinned, const char *below, struct words *paths, size_t depth)
{
    AUTO_WORDS struct words names = { 0 };
    disk_list(pinned, &names);
    for (size_t i = 0; i < names.count && depth < PATH_MAX / 2; i++) {
        AUTO_FD int child =
            openat(pinned, names.items[i], O_PATH | O_NOFOLLOW | O_DIRECTORY | O_CLOEXEC);
        AUTO_FREE char *path = string_format("%s/%s%s", below, names.items[i], child < 0 ? "" : "/");
        words_add(paths, path);
        path[strlen(path) - 1] = '\0';
        if (child >= 0)
            list_below(child, path, paths, depth + 1);
    }
}

/* A move into the scratch folders is a delete of everything that moves. */
static int record_departure(struct pending *pending, const struct journal_name *name,
                            const struct facts *facts)
{
    AUTO_WORDS struct words paths = { 0 };
    if (S_ISDIR(facts->mode))
        disk_walk(name->path, collect, &paths);
    for (size_t i = paths.count; i-- > 0;) {
        struct facts below;
        AUTO_FD int pinned = disk_pin(paths.items[i], &below);
        int result = pinned < 0 ? 0 : record_delete(pending, paths.items[i], pinned, &below, false);
        if (result < 0)
            return result;
    }
    return record_delete(pending, name->path, name->object, facts, false);
}

static int record_arrival(struct pending *pending, const char *path, int pinned,
                          const struct facts *facts)
{
    AUTO_WORDS struct words paths = { 0 };
    if (S_ISDIR(facts->mode))
        list_below(pinned, "", &paths, 0);
    int result = record_create(pending, path, facts->mode);
    for (size_t i = 0; i < paths.count && result == 0; i++) {
        AUTO_FREE char *below = path_clean(path, paths.items[i] + 1);
        bool folder = !*path_name(paths.items[i]);
        result = record_create(pending, below, folder ? S_IFDIR : S_IFREG);
    }
    return result;
}

static int record_rename(struct pending *pending)
{
    const struct journal_change *change = pending->change;
    const struct journal_name *at = &change->at, *from = &change->from;
    int result = 0;
    if (!pending->from.mode || identity_equal(&pending->at.identity, &pending->from.identity))
        return 0;
    if (change->at_scratch) {
        result = record_departure(pending, from, &pending->from);
        if (result == 0 && change->exchange && pending->at.mode)
            result = record_arrival(pending, from->path, at->object, &pending->at);
        return result;
    }
    if (pending->at.mode && !change->exchange)
        result = record_delete(pending, at->path, at->object, &pending->at, true);
    else if (pending->at.mode && change->from_scratch)
        result = record_departure(pending, at, &pending->at);
    else if (pending->at.mode)
        result = write_record(
            pending, (struct record){ RECORD_SEEN, .facts = pending->at, .path = at->path });
    if (result < 0)
        return result;
    if (change->from_scratch)
        return record_arrival(pending, at->path, from->object, &pending->from);
    pending->moves = true;
    return write_record(pending,
                        (struct record){ change->exchange ? RECORD_EXCHANGE : RECORD_RENAME,
                                         .facts = pending->from, .path = at->path,
                                         .other = from->path });
}

static int record_link(struct pending *pending)
{
    const struct journal_change *change = pending->change;
    const struct journal_name *from = &change->from;
    const struct facts *facts = &pending->from;
    if (pending->at.mode || S_ISDIR(facts->mode) || (pending->from_named && !facts->mode))
        return 0;
    if (change->at_scratch)
        return S_ISREG(facts->mode) && pending->from_named
                   ? record_modify(pending, from->path, from->object, facts)
                   : 0;
    if (change->from_scratch || !pending->from_named) {
        pending->creates = !facts->links;
        return record_create(pending, change->at.path, facts->mode ? facts->mode : S_IFREG);
    }
    return write_record(pending, (struct record){ RECORD_LINK, .facts = *facts,
                                                  .path = change->at.path, .other = from->path });
}

static int record_change(struct pending *pending)
{
    const struct journal_change *change = pending->change;
    const struct facts *facts = &pending->at;
    const char *path = pending->at_named ? change->at.path : "";
    enum op op = change->op;
    if (op == OP_RENAME)
        return record_rename(pending);
    if (op == OP_LINK)
        return record_link(pending);
    if (!facts->mode && op != OP_DELETE && change->at.parent >= 0) {
        pending->creates = op == OP_CREATE || op == OP_MODIFY;
        return record_create(pending, change->at.path,
                             op == OP_MKDIR ? S_IFDIR : op == OP_SYMLINK ? S_IFLNK : S_IFREG);
    }
    if (!facts->links || op == OP_MKDIR || op == OP_SYMLINK)
        return 0;
    if (op == OP_DELETE)
        return record_delete(pending, change->at.path, change->at.object, facts, true);
    if (op == OP_CREATE || op == OP_MODIFY)
        return S_ISREG(facts->mode) ? record_modify(pending, path, change->at.object, facts) : 0;
    struct record record = { RECORD_ATTRIBUTES, .facts = *facts, .path = path };
    return op == OP_XATTR ? write_with_xattrs(pending, record, change->at.object)
                          : write_record(pending, record);
}

static bool leads_to(const char *path, int pinned)
{
    struct facts found, expected;
    AUTO_FD int fd = path[0] == '/' ? disk_pin(path, &found) : -1;
    return fd >= 0 && disk_facts(pinned, "", &expected) == 0 &&
           identity_equal(&found.identity, &expected.identity);
}

/* Reads the facts again now that nobody else has the file's turn. */
static int refresh(struct pending *pending, const struct journal_name *name, bool scratch,
                   struct facts *facts, bool *named)
{
    struct recorder *recorder = pending->recorder;
    if (!name->path || scratch)
        return 0;
    int result = facts->mode ? keeper_detach(&recorder->keeper, name->object, facts, pending->error) : 0;
    if (result < 0 && !pending->lossy)
        return result;
    if (name->parent < 0) {
        disk_facts(name->object, "", facts);
        *named = leads_to(name->path, name->object);
        return 0;
    }
    struct facts present;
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
    return error_say(pending->error, EAGAIN, "%s changed meanwhile", name->path);
}

static void conclude(struct pending *pending, bool done)
{
    struct recorder *recorder = pending->recorder;
    pending->lossy = true;
    if (done ? pending->moves : pending->written)
        write_record(pending, (struct record){ .type = done ? RECORD_DONE : RECORD_CANCEL });
    for (size_t i = 0; i < pending->saving_count; i++) {
        const struct saving *saving = &pending->savings[i];
        if (done)
            keeper_commit(&recorder->keeper, &saving->facts, &saving->kept, saving->gone);
        else
            keeper_discard(&recorder->keeper, &saving->kept);
    }
    if (done && pending->turn.alone)
        recorder->folders_moved = true;
    turn_end(&recorder->turns, &pending->turn);
    free(pending->savings);
    free(pending);
}

int recorder_before(struct recorder *recorder, struct journal_change *change, uint64_t command,
                    bool lossy, struct error *error)
{
    struct pending *pending = memory_new(sizeof *pending);
    *pending = (struct pending){ recorder, change, error, lossy, .common.command = command };
    pending->common.id = keeper_number(&recorder->keeper);
    pending->common.flags = recorder->flags;
    bool two_ends = change->op == OP_RENAME || change->op == OP_LINK;
    if (change->at.object >= 0)
        disk_facts(change->at.object, "", &pending->at);
    if (two_ends && change->from.object >= 0)
        disk_facts(change->from.object, "", &pending->from);
    pending->turn = (struct turn){
        .paths = { change->at.path, two_ends ? change->from.path : NULL },
        .inodes = { pending->at.identity.inode, pending->from.identity.inode },
        .alone =
            change->op == OP_RENAME && (S_ISDIR(pending->from.mode) || S_ISDIR(pending->at.mode)),
    };
    turn_take(&recorder->turns, &pending->turn);
    int result =
        refresh(pending, &change->at, change->at_scratch, &pending->at, &pending->at_named);
    if (result == 0 && two_ends)
        result = refresh(pending, &change->from, change->from_scratch, &pending->from,
                         &pending->from_named);
    if (result == 0)
        result = record_change(pending);
    if (result < 0)
        conclude(pending, false);
    change->saved = result < 0 ? NULL : pending;
    return result;
}

void recorder_after(struct recorder *recorder, struct journal_change *change, int result,
                    int opened)
{
    struct pending *pending = TAKE(change->saved);
    struct facts made;
    if (!pending)
        return;
    if (result >= 0 && pending->creates &&
        (opened >= 0 ? disk_facts(opened, "", &made)
                     : disk_facts(change->at.parent, change->at.name, &made)) == 0)
        keeper_commit(&recorder->keeper, &made, &(struct kept){ 0 }, false);
    conclude(pending, result >= 0);
}
