/* worktree_state.h - what the parts of the worktree guard share. All of it is used under
 * call_lock_repositories. Names are those of worktree_names.h, and results are as in
 * worktree_guard.h. */
#pragma once

#include "audit/undo/nofollow_fs.h"
#include "supervisor/broker/calls/worktree_guard.h"
#include "supervisor/broker/calls/worktree_names.h"
#include "supervisor/helpers/git/sharing_job.h"

#define STASH_REF "refs/stash"

/* A temporary file that the run has made, or the folder of a worktree that it has added. */
struct made_file {
    struct file_id identity;
    pid_t maker;
    bool sealed;             /* it is a copy that the run has never had open for writing */
    struct file_stat locked; /* the file that a lock is for, as it was when the lock was lifted */
};

enum { MAX_HELD_LINES = 16 };

struct worktree_guard {
    const char *branch;
    pthread_mutex_t made_lock; /* for changing `made`, which the run's end reads during a call */
    struct hash_table made;    /* struct made_file, by name */
    struct hash_table refs;    /* the values that the run gave to refs that it made, by name */
    struct hash_table stashed; /* the ids of the stash entries that it may drop */
    struct hash_table answers; /* see worktree_ask.c */

    /* Reflog lines that wait for their ref to move. The oldest is overwritten. */
    struct held_line {
        char *ref;
        int fd;
    } lines[MAX_HELD_LINES];
    size_t next_line;

    struct hash_table packed; /* the values in packed-refs, by name */
    struct file_stat packed_stat;

    struct buffer packed_loose; /* the set of loose objects that packs hold too */
    struct file_stat packs_stat;
    struct kept_job object_job;
    bool told_of_keeping;
};

/* A file of a call, with its name. */
struct shared_file {
    struct call_file *file;
    const char *name;
    enum shared_kind kind;
};

/* worktree_files.c: the run's temporary files. */

/* The caller frees it. */
char *worktree_path_of(const struct call *call, const char *name);
struct file_stat worktree_stat(const struct call *call, const char *name);
void worktree_read(const struct call *call, const char *name, struct buffer *text);

/* NULL unless the run made the file that has this name now. */
struct made_file *worktree_made(const struct call *call, const char *name);

/* Sets or, with NULL, removes the record. Returns the old one, which the caller then owns. */
struct made_file *worktree_set_made(struct worktree_guard *guard, const char *name,
                                    struct made_file *made);
void worktree_note_made(const struct call *call, const char *name);
bool worktree_holds_lock(const struct call *call, const char *name);

/* For a file that the run made: after 0, its content cannot change during this call. */
int worktree_seal(struct call *call, const char *name);

/* Removes a file for the call, and journals that. */
int worktree_remove(struct call *call, const char *name);

/* Takes the caller's locks away and puts them back, so that nobody else waits for its question.
 * Restoring fails if what one of them locks has changed, and then all are gone. */
void worktree_lift_locks(struct call *call, struct hash_table *lifted);
bool worktree_restore_locks(struct call *call, struct hash_table *lifted);

/* Returns the job's yes or no. `given` may be NULL. */
bool worktree_examine(struct call *call, enum sharing_op op, const char *first, const char *second,
                      struct buffer *given);

/* worktree_ask.c: questions. */

struct worktree_question {
    const char *name;
    bool deletes;
    struct string_list keys; /* each change that the answer is for */
    struct buffer effect;    /* the end of a sentence that starts with "It" */
    struct buffer preview;
};

#define AUTO_WORKTREE_QUESTION AUTO(worktree_question_release)
void worktree_question_release(struct worktree_question *question);

enum { WORKTREE_UNANSWERED = 1 };

/* Whether the change needs asking about. Otherwise 0, CALL_DONE or -EACCES. */
int worktree_find_answer(struct call *call, const char *key);

/* Whether the person has a rule for changes to that name. */
bool worktree_rule_allows(const struct call *call, const char *name);

/* Returns CALL_AGAIN once it is allowed. */
int worktree_ask(struct call *call, struct worktree_question *question);

/* Both of those, for a change that shared_describe can put into words. */
int worktree_ask_by_name(struct call *call, const char *name, bool deletes);

/* Whether the caller is an installed git with one of these subcommands, as for value_is_one_of.
 * `operands`, unless NULL, gets the words after it that are no options. */
bool worktree_caller_runs(const struct call *call, const char *subcommands,
                          struct string_list *operands);

/* Whether a person has allowed the caller's command, which is git with that subcommand. */
bool worktree_caller_was_allowed(const struct call *call, const char *subcommands);

/* worktree_refs.c: refs. A value is as in git_refs.h. */

struct ref_change {
    const char *name;
    const char *old;
    const char *new;
};

/* The caller frees it. */
char *worktree_ref_value(struct call *call, const char *ref);
bool worktree_owns_ref(struct call *call, const char *ref, const char *value);

/* `changes` is a list of struct ref_change, and `existing` has the names of refs as its keys. */
int worktree_change_refs(struct call *call, const struct buffer *changes,
                         const struct hash_table *existing);
int worktree_change_ref(struct call *call, const char *ref, const char *value);

/* `source` is sealed, as in the other functions that take one. */
int worktree_replace_ref(struct call *call, const char *source, const char *ref);
int worktree_remove_ref(struct call *call, const char *ref);
int worktree_replace_packed_refs(struct call *call, const char *source);

/* worktree_reflogs.c: reflogs, and the stash, whose entries are the lines of one. */

/* Serves an open for writing with a file whose line is added once the ref moves. */
int worktree_hold_line(struct call *call, const char *ref);
int worktree_add_held_line(struct call *call, const char *ref);

/* A NULL source removes the reflog. */
int worktree_replace_reflog(struct call *call, const char *source, const char *ref);
int worktree_ask_about_reflog(struct call *call, const char *ref);

/* Whether the move leaves every entry of the stash that is not the run's. */
bool worktree_keeps_stash(struct call *call, const struct ref_change *change);

void worktree_note_stashed(struct call *call, const char *id);

/* Each entry is "ID MESSAGE". */
int worktree_drop_stash_entries(struct call *call, const struct string_list *entries);

/* Refuses a `git stash pop` that would take somebody else's entry for the run's own. */
int worktree_check_stash_pop(struct call *call);

/* worktree_tables.c: refs and reflogs in the reftable format. */

bool worktree_lists_table(const struct call *call, const char *name);
int worktree_replace_table_list(struct call *call, const char *source);

/* Adds the ids of the stash's entries, newest first; none in a repository of the other format. */
void worktree_list_table_stash(struct call *call, struct string_list *ids);

/* worktree_objects.c: objects and packs. */

int worktree_add_object(struct call *call, const struct shared_file *from,
                        const struct shared_file *to);
int worktree_add_lfs_object(struct call *call, const struct shared_file *from,
                            const struct shared_file *to);
int worktree_drop_cache(struct call *call, const struct shared_file *from,
                        const struct shared_file *to);
int worktree_refuse_damage(struct call *call, const struct shared_file *at);
int worktree_change_object(struct call *call, const struct shared_file *at);
