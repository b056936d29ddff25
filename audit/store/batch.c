#include "audit/store/batch.h"

#include "audit/store/audit_run.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/units.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_BACKLOG_FILE = 1 << 30, BACKLOG_VERSION = 3 };

/* In a backlog, this comes before each batch's entries. A backlog can outlast an upgrade, so this
 * and entry_pack's layout are a stored format. */
struct backlog_header {
    int64_t version;
    int64_t number;
    int64_t last_request;
    uint64_t size;
    uint64_t checksum; /* of the entries; a crash can tear the last batch */
};

bool batch_store(struct append *append, int64_t run, const struct batch *batch)
{
    struct audit *audit = append->audit;
    sqlite3_stmt *row = db_query(
        audit, "SELECT seq, head FROM run WHERE id = ? AND batches + 1 = ? AND end_id IS NULL",
        "ii", run, batch->number);
    if (!db_step(audit, row))
        return false;
    struct hash_chain chain;
    chain_read(row, 0, &chain);
    sqlite3_reset(row);
    struct audit_entry end = { 0 };
    for (size_t at = 0; at < batch->size;) {
        struct audit_entry entry;
        at += entry_unpack(batch->entries + at, &entry);
        entry.run = run;
        if (entry.flags == ENTRY_REPEAT)
            append_repeat(append, &entry);
        else if (entry.flags == ENTRY_RUN)
            end = entry;
        else
            append_entry(append, &chain, &entry);
    }
    db_run(audit, "UPDATE run SET seq = ?, head = ?, batches = ? WHERE id = ?", "ihii", chain.seq,
           chain.head, batch->number, run);
    if (batch->last_request)
        db_run(audit, "UPDATE ledger SET last_request = max(last_request, ?)", "i",
               batch->last_request);
    if (end.target)
        audit_run_record_end(append, run, &end);
    return true;
}

static struct label backlog_name(int64_t run)
{
    struct label name;
    snprintf(name.text, sizeof name.text, "backlog-%" PRId64, run);
    return name;
}

bool backlog_exists(struct audit *audit, int64_t run)
{
    return faccessat(audit->lock, backlog_name(run).text, F_OK, 0) == 0;
}

static int cannot_write(struct audit *audit, int64_t run, int code, struct error *error)
{
    return error_errno(error, code, "the history is locked, and %s/%s cannot be written",
                       audit->folder, backlog_name(run).text);
}

int64_t backlog_add(struct audit *audit, int64_t run, const struct batch *batch,
                    struct error *error)
{
    struct backlog_header header = { BACKLOG_VERSION, batch->number, batch->last_request,
                                     batch->size, stable_hash(batch->entries, batch->size) };
    AUTO_FD int fd = openat(audit->lock, backlog_name(run).text,
                            O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return cannot_write(audit, run, errno, error);
    int result = io_write_all(fd, &header, sizeof header);
    if (result == 0)
        result = io_write_all(fd, batch->entries, batch->size);
    return result < 0 ? cannot_write(audit, run, result, error) : lseek(fd, 0, SEEK_END);
}

int backlog_sync(struct audit *audit, int64_t run, struct error *error)
{
    AUTO_FD int fd = openat(audit->lock, backlog_name(run).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fdatasync(fd) < 0 || fsync(audit->lock) < 0)
        return cannot_write(audit, run, errno, error);
    return 0;
}

/* Reads the batch at *at and moves past it. Returns false at the end, or at a torn batch. */
static bool next_batch(const struct buffer *bytes, size_t *at, struct batch *batch)
{
    struct backlog_header header;
    if (bytes->length - *at < sizeof header)
        return false;
    memcpy(&header, bytes->data + *at, sizeof header);
    size_t start = *at + sizeof header;
    *batch = (struct batch){ header.number, header.last_request, bytes->data + start, header.size };
    *at = start + header.size;
    return header.version == BACKLOG_VERSION && header.size <= bytes->length - start &&
           header.checksum == stable_hash(batch->entries, batch->size) &&
           entry_check_packed(batch->entries, batch->size);
}

void backlog_store(struct append *append, int64_t run, struct buffer *bytes)
{
    struct audit *audit = append->audit;
    if (audit->code)
        return;
    int result = io_read_file(audit->lock, backlog_name(run).text, MAX_BACKLOG_FILE, bytes);
    if (result < 0 && result != -ENOENT)
        db_error(audit, -result, "cannot read %s/%s: %s", audit->folder, backlog_name(run).text,
                 strerror(-result));
    struct batch batch;
    for (size_t at = 0; next_batch(bytes, &at, &batch);)
        batch_store(append, run, &batch);
}

bool backlog_find_end(struct audit *audit, int64_t run, struct buffer *bytes,
                      struct audit_entry *end)
{
    io_read_file(audit->lock, backlog_name(run).text, MAX_BACKLOG_FILE, bytes);
    *end = (struct audit_entry){ 0 };
    struct batch batch;
    for (size_t at = 0; next_batch(bytes, &at, &batch);)
        for (size_t offset = 0; offset < batch.size;)
            offset += entry_unpack(batch.entries + offset, end);
    return end->flags == ENTRY_RUN;
}

void backlog_remove(struct audit *audit, int64_t run)
{
    unlinkat(audit->lock, backlog_name(run).text, 0);
}
