/* file_call.h - the steps that all file calls share: find the file, decide on it, and change it
 * under the journal's eye. They return as serve functions do. */
#pragma once

#include "supervisor/broker/resolve/resolve.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/broker/serve/call.h"
#include "supervisor/broker/stage/staging.h"
#include "supervisor/undo/journal.h"

/* What a call would do to a guarded file's content. */
enum stage_need {
    STAGE_NEVER,    /* nothing, or nothing that can be staged */
    STAGE_REPLACED, /* replace all of it, without reading it */
    STAGE_EDITED,   /* keep some of it, without reading it */
    STAGE_READ,     /* read it too */
};

enum { FILE_TO_STAGE = 1 };

/* One file of a call, and the decision about it. */
struct call_file {
    struct buffer given; /* the caller's path */
    struct lookup lookup;
    struct resolved at;
    struct request request;
    struct ruling ruling;
    struct staged_file *staged; /* if `at` is a staged copy */
    bool must_be_new;           /* the call fails if the name is taken */
    bool keeps_content;         /* it is an open that can only append, or is that of touch(1) */
    bool emptied;               /* by an open with O_TRUNC */
    bool misled;                /* an untrusted symlink led the agent here; see agent_links.h */
    bool tool_target;           /* the model named it; see tool_targets.h */
    int64_t answered;           /* the id of an allowed question that showed this file too, or 0 */

    /* For the guards. The caller sets the first four before file_authorise. */
    enum stage_need staging;
    mode_t mode;    /* of a chmod */
    bool exchanges; /* RENAME_EXCHANGE */
    bool may_mask;  /* it is a read that can be served with a masked copy */
    bool makes_repository;
    bool gets_symlink;     /* by a rename or a hard link */
    bool holds_credential; /* as far as it has been examined */
    bool becomes_own;      /* see own_files.h */
    enum staged_view view; /* if it is to be staged */
    struct buffer preview;
    struct buffer in_git_folder;
};

#define CALL_FILE_NONE                                                                             \
    {                                                                                              \
        .at = RESOLVED_NONE                                                                        \
    }
#define AUTO_CALL_FILE AUTO(file_release)

void file_release(struct call_file *file);

/* Copies the path at those positions of the call, and readies the lookup. */
int file_read_path(struct call *call, unsigned dir, unsigned path, struct call_file *file);

/* Resolves the lookup that has been readied. */
int file_resolve(struct call *call, struct call_file *file);

/* Both of those. */
int file_find(struct call *call, unsigned dir, unsigned path, enum follow follow,
              struct call_file *file);

/* For a call that changes attributes: an existing file, by its path and AT_ flags or by its
 * descriptor, as the call's shape says. */
int file_find_existing(struct call *call, bool by_descriptor, struct call_file *file);

/* A name that is about to be made: -EEXIST if it is taken. */
int file_find_new(struct call *call, unsigned dir, unsigned path, bool directory,
                  struct call_file *file);

/* Fills the request from what was found; the caller may add to it before file_authorise. */
void file_describe(struct call *call, struct call_file *file, enum kind kind, enum op op);

/* Whether the call should be served again before it is asked about or refused. */
bool file_may_have_raced(struct call *call, const struct call_file *file);

/* A call that the file's own permissions would fail is failed without a question: access is what it
 * needs of the file, or of its folder where the op makes or removes a name. Returns FILE_TO_STAGE
 * only if file->staging is set. */
int file_authorise(struct call *call, struct call_file *file, int access);

/* Records the decision, and returns result. */
int file_record(struct call *call, const struct call_file *file, int result);

/* Takes on the caller's umask. */
int file_adopt_umask(struct call *call);

/* Around each open that may be for writing, so that the journal can tell the run's writes from
 * other people's. fd is the result, and `saved` says that the file's changes are journalled. */
void file_opening_to_write(struct call *call);
void file_opened_to_write(struct call *call, const struct call_file *file, int fd, bool saved);

struct journalled_change {
    struct journal_change saved;
    bool journalled;
    bool naming;
};

/* from is the old name of a rename or link, else NULL. After 0, change_end must follow. */
int change_begin(struct call *call, struct journalled_change *change, struct call_file *at,
                 struct call_file *from);
void change_end(struct call *call, struct journalled_change *change, int result, int opened);

/* Removes a name for which OP_DELETE has been allowed, and records that. */
int file_remove(struct call *call, struct call_file *file);

static inline int result_of(long returned)
{
    return returned < 0 ? -errno : (int)returned;
}
