/* worktree_guard.h - keeps a --worktree run from changing what it shares with the repository's
 * other worktrees. share/doc/worktree-guard.md says what it may do. Broker threads, except where
 * noted.
 *
 * Git writes a lock or temporary file and renames it into place. So a run may make such files
 * freely, and the rename is judged by what the file holds, once nothing can write to it any more.
 * Any other change to a shared name is a question or, for objects, is refused.
 *
 * The checks return 0 if the call may go on to the rules, CALL_DONE if it is to succeed with
 * nothing more done, or as a serve function does. In any other run they do nothing. */
#pragma once

#include "supervisor/broker/calls/file_call.h"

/* The run's own branch is a full name, as in refs/heads/NAME. Both last until the supervisor exits.
 */
struct worktree_guard *worktree_guard_new(const char *branch);

/* For each write that has been described. A rename passes here, and needs the next function. */
int worktree_guard_check(struct call *call, struct call_file *file);
int worktree_guard_check_rename(struct call *call, struct call_file *from, struct call_file *to,
                                unsigned flags);

/* The call has succeeded. */
void worktree_guard_note(struct call *call, const struct call_file *file);

/* Once the run's processes are gone: removes the locks and temporary files that they have left. Any
 * thread. */
void worktree_guard_finish(struct broker *broker);
