#include "audit/undo/end_state.h"

#include "audit/undo/git_files.h"
#include "audit/undo/timeline.h"
#include "share/base/io.h"

#include <fcntl.h>

/* Beyond these, a file's size and time alone tell whether it has changed. */
enum { MAX_DIGESTED_BYTES = 256 << 10, MAX_DIGESTS = 1000, MAX_INDEX_BYTES = 64 << 20 };

struct settling {
    struct recorder *recorder;
    bool last;
    bool checkpoint;
    unsigned digests;
    int missed;
    struct error *error;
};

uint64_t settle_digest(int fd, const char *path)
{
    AUTO_BUFFER struct buffer content = { 0 };
    bool index = git_is_index(path);
    off_t size = lseek(fd, 0, SEEK_END), most = index ? MAX_INDEX_BYTES : MAX_DIGESTED_BYTES;
    if (size > most || lseek(fd, 0, SEEK_SET) < 0 || io_read_all(fd, (size_t)most, &content) < 0)
        return 0;
    if (index)
        git_strip_index(&content);
    return stable_hash(buffer_text(&content), content.length) | 1;
}

/* Writes through an open descriptor are not seen, so at a checkpoint the file is saved at once. */
static int save_open(struct settling *settling, struct record *record, int fd)
{
    struct keeper *keeper = &settling->recorder->keeper;
    struct kept kept;
    if (keeper_save(keeper, fd, record->path, &record->facts, false, &kept, settling->error) < 0)
        settling->missed = 1;
    keeper_commit(keeper, &record->facts, &kept, false);
    record->type = RECORD_MODIFY;
    record->value = kept.number;
    return shelf_append(settling->recorder->shelf, record);
}

static int settle_node(struct settling *settling, const struct node *node)
{
    struct recorder *recorder = settling->recorder;
    struct record record = { RECORD_LEFT, .command = node->unsettled->command,
                             .flags = recorder->flags, .path = node->path };
    AUTO_FD int pinned = disk_pin(node->path, &record.facts);
    if (pinned < 0)
        return 0;
    bool digests = settling->digests < MAX_DIGESTS || git_is_index(node->path);
    if (!S_ISREG(record.facts.mode) || (settling->last && !digests))
        return shelf_append(recorder->shelf, &record);
    AUTO_FD int fd = disk_open(pinned, O_RDONLY);
    if (!settling->last && (fd < 0 || disk_has_writer(fd))) {
        record.type = RECORD_OPEN;
        return settling->checkpoint ? save_open(settling, &record, pinned)
                                    : shelf_append(recorder->shelf, &record);
    }
    /* Its last writer may have closed it only just now. */
    disk_facts(pinned, "", &record.facts);
    if (fd >= 0 && digests) {
        record.value = settle_digest(fd, node->path);
        settling->digests++;
    }
    return shelf_append(recorder->shelf, &record);
}

static int settle_orphans(struct settling *settling)
{
    struct recorder *recorder = settling->recorder;
    int result = 0;
    for (size_t i = recorder->orphan_count; i-- > 0 && result == 0;) {
        int fd = recorder->orphans[i];
        struct record record = { .flags = recorder->flags, .path = "" };
        if (disk_facts(fd, "", &record.facts) < 0 || !record.facts.links || !disk_has_writer(fd)) {
            recorder->orphans[i] = recorder->orphans[--recorder->orphan_count];
            close(fd);
        } else if (settling->checkpoint && !keeper_covers(&recorder->keeper, &record.facts)) {
            result = save_open(settling, &record, fd);
        }
    }
    return result;
}

/* The log itself says which files have changed and where they are now. Those that are still open
 * get a new record, and so come up again the next time. */
static int settle_in_turn(struct settling *settling, const struct record *checkpoint)
{
    struct recorder *recorder = settling->recorder;
    AUTO_RECORDS struct records records = { 0 };
    AUTO_TIMELINE struct timeline timeline = { 0 };
    int result = shelf_read(recorder->shelf, recorder->settled, &records, settling->error);
    if (result < 0)
        return result;
    off_t length = recorder->settled + (off_t)records.text.length;
    keeper_age(&recorder->keeper);
    timeline_replay(&timeline, &records, records.count);
    timeline_locate(&timeline);
    if (checkpoint) {
        keeper_uncover(&recorder->keeper);
        result = shelf_append(recorder->shelf, checkpoint);
    }
    for (const struct node *node = timeline.nodes; node && result == 0; node = node->next)
        if (node->unsettled && node->path)
            result = settle_node(settling, node);
    if (result == 0)
        result = settle_orphans(settling);
    if (result == 0 && settling->last)
        result =
            shelf_append(recorder->shelf, &(struct record){ RECORD_END, .flags = recorder->flags });
    if (result < 0)
        return error_errno(settling->error, result, "cannot write the undo journal");
    recorder->settled = length;
    return settling->missed;
}

static int settle(struct settling settling, const struct record *checkpoint)
{
    struct turn turn = { .alone = true };
    turn_take(&settling.recorder->turns, &turn);
    int result = settle_in_turn(&settling, checkpoint);
    turn_end(&settling.recorder->turns, &turn);
    return result;
}

int settle_files(struct recorder *recorder, bool last, struct error *error)
{
    return settle((struct settling){ recorder, .last = last, .error = error }, NULL);
}

int settle_checkpoint(struct recorder *recorder, int number, const char *name, struct error *error)
{
    struct record checkpoint = { RECORD_CHECKPOINT, .flags = recorder->flags,
                                 .value = (uint64_t)number, .other = name };
    return settle((struct settling){ recorder, .checkpoint = true, .error = error }, &checkpoint);
}
