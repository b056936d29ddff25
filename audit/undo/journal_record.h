/* journal_record.h - formats and parses the records of a journal's log; share/doc/undo.md
 * says what a journal is for. A record is written before its change is made, and its `info` is the
 * file's state before the change. A writer is the run's supervisor or an undo. Any thread.
 *
 * In a journal's folder, saved/ holds contents under their numbers. The file `log` starts with
 * "gatehouse-undo 2 STARTED_MS", and has a line for each record with these fields and a final ";":
 *
 *     TYPE ID TIME_NS COMMAND FLAGS VALUE MODE UID GID LINKS SIZE MTIME_NS DEV INODE BIRTH_NS
 *     PATH OTHER XATTRS [STEP]
 *
 * Numbers are hexadecimal and strings are percent-encoded. A line without its ";" was cut short and
 * is skipped. Format 1 has fewer types and no STEP. It does not say how refs moved, so its change
 * to packed-refs is a conflict in a repository that somebody else has used. */
#pragma once

#include "audit/undo/nofollow_fs.h"

enum record_type {
    RECORD_CREATE = 'C',     /* path is about to exist */
    RECORD_MODIFY = 'M',     /* content may change from now on; no path if the file is unlinked */
    RECORD_ATTRIBUTES = 'A', /* its mode, owner, times or extended attributes change */
    RECORD_DELETE = 'D',     /* other is a symlink's text */
    RECORD_RENAME = 'R',     /* other is renamed to path; info is other's */
    RECORD_EXCHANGE = 'X',
    RECORD_LINK = 'L',
    RECORD_SEEN = 'S', /* no change: it only says what is at path */
    /* The rename or exchange with this id took place. With id 0 an undo ended, and if it left
     * nothing out it has its step, or as its value 1 + the index that it went back to. */
    RECORD_DONE = 'Y',
    RECORD_CANCEL = 'N', /* the change with this id did not */
    /* How the writer left path. value is a digest of it or 0, and other a saved content's number.
     */
    RECORD_END_STATE = 'F',
    RECORD_OPEN = 'O',       /* path is still open for writing */
    RECORD_CHECKPOINT = 'P', /* value is its number, and other its name */
    RECORD_END = 'E',        /* the writer changed nothing after this time */

    /* Since format 2. */
    RECORD_WORKSPACE = 'W', /* path and info are the workspace's */
    RECORD_OUTSIDE = 'U',   /* somebody else has opened path for writing, value times */
    RECORD_UNCHANGED = 'K', /* the file holds the saved content `value`, so the copy may be gone */
    RECORD_GIT = 'G',       /* what this change does to a ref or an index; see git_record.h */
    RECORD_FULL = 'Z',      /* `limit journal` is reached, and no later change is recorded */
};

enum record_flag {
    RECORD_BY_UNDO = 1,
    RECORD_HAS_XATTRS = 2,
    RECORD_AGENT_STATE = 4, /* within an `undo skip` path, and not guarded */
};

struct journal_record {
    enum record_type type;
    uint64_t id; /* shared by the records of one change */
    int64_t time_ns;
    uint64_t command; /* its serial in the history */
    uint64_t step;    /* that the change belongs to, or that an undo takes back; or 0 */
    unsigned flags;
    struct file_stat info;
    uint64_t value; /* of a modify or delete, the saved content's number, or 0 */
    const char *path;
    const char *other;
    const char *xattrs;
    size_t xattrs_size;
};

struct journal_records {
    struct journal_record *items;
    size_t count;
    struct buffer text; /* what the records point into */
};

#define AUTO_RECORDS AUTO(records_release)

/* The records that are to be undone or shown: those from an index on, or those of one step. */
struct journal_span {
    size_t point;
    uint64_t step;    /* 0 for all */
    size_t undos;     /* from this record on, undos count as part of that step; or 0 */
    int64_t point_ns; /* the point's time, unless it is the start or a checkpoint; else 0 */
};

bool records_in_span(const struct journal_records *records, size_t index, struct journal_span span);

int64_t record_clock_ns(void);

/* Whether the record has the absolute, normalised paths and the file mode that its type needs. */
bool record_is_valid(const struct journal_record *record);

/* Whether `undo skip SKIPPED` covers the path: what is within it, and its backups SKIPPED.* */
bool record_path_is_skipped(const char *path, const char *skipped);

/* NULL strings are written as empty ones. */
void record_format(struct buffer *out, const struct journal_record *record);

/* The same for an end record, without allocating. Returns the length. */
size_t record_format_end(char *line, size_t size, int64_t time_ns, unsigned flags);

/* Parses records->text in place, skipping lines that their writer did not finish. For a finished
 * but invalid line, returns -EBADMSG and its number. */
int records_parse(struct journal_records *records, size_t *bad_line);
void records_release(struct journal_records *records);
