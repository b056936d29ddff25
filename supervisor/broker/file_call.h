/* file_call.h - the steps that all file calls share: find the file, judge it, and change it under
 * the journal's eye. They return as serve functions do. */
#pragma once

#include "supervisor/broker/broker.h"
#include "supervisor/broker/dispatch.h"
#include "supervisor/broker/resolve/resolve.h"
#include "supervisor/undo/journal.h"

/* One file of a call, and the decision about it. */
struct file {
    struct buffer given; /* the caller's path */
    struct lookup lookup;
    struct resolved at;
    struct request request;
    struct ruling ruling;
    bool unjudged; /* no decision was needed, so there is none to record */
    bool ruled;    /* the ruling is made already */
    bool opened;   /* at.object is not O_PATH, but open as the caller asked */
};

#define FILE_NONE                                                                                  \
    {                                                                                              \
        .at = RESOLVED_NONE                                                                        \
    }
#define AUTO_BROKER_FILE AUTO(file_release)

void file_release(struct file *file);

/* Copies the path at those positions of the call, and readies the lookup. */
int file_read_path(struct call *call, unsigned dir, unsigned path, struct file *file);

/* The same, and resolves it. */
int file_find(struct call *call, unsigned dir, unsigned path, enum follow follow,
              struct file *file);

/* For a call that changes attributes: an existing file, by its path and AT_ flags or by its
 * descriptor, as the call's shape says. */
int file_find_existing(struct call *call, bool by_descriptor, struct file *file);

/* A name that is about to be made: -EEXIST if it is taken. */
int file_find_new(struct call *call, unsigned dir, unsigned path, bool directory,
                  struct file *file);

/* Fills the request from what was found; the caller may add to it before file_judge. */
void file_describe(struct call *call, struct file *file, enum kind kind, enum op op);

/* Whether the call should be served again before it is asked about or refused. */
bool file_is_unsettled(struct call *call, const struct file *file);

/* A call that the file's own permissions would fail is failed without a question: access is what it
 * needs of the file, or of its folder where the op makes or removes a name. */
int file_judge(struct call *call, struct file *file, int access);

/* Records the decision, and returns result. */
int file_record(struct call *call, const struct file *file, int result);

/* Takes on the caller's umask. */
int file_adopt_umask(struct call *call);

struct change {
    struct journal_change saved;
    bool journalled;
    bool naming;
};

/* from is the old name of a rename or link, else NULL. After 0, change_end must follow. */
int change_begin(struct call *call, struct change *change, struct file *at, struct file *from);
void change_end(struct call *call, struct change *change, int result, int opened);

static inline int result_of(long returned)
{
    return returned < 0 ? -errno : (int)returned;
}
