/* review.h - judges a guarded file's new content. A known version, or a change of harmless keys,
 * needs no question; for all else it prepares the question, with the diff. Any thread but the
 * loop's. */
#pragma once

#include "supervisor/broker/stage/staged_copy.h"

struct content_review {
    struct request *request; /* to ask about, or to record */
    struct ruling ruling;    /* an allow if no question is needed, a deny if it cannot be judged */
    bool holds_secret; /* set by the caller: the content has some of a file that the run may not
                          read */
    bool was_secret;   /* the file that it replaces is guarded against reading */
    bool unchanged;    /* the file has this content and mode already */

    struct buffer restored; /* the content with values for its placeholders, if it has any */

    /* It is an empty file that is guarded against reading, and must land as a fresh copy. The run
     * may have kept a descriptor of the staged one, which would show what a person later fills in.
     */
    bool needs_new_inode;

    int present; /* what has the name now, or -1 */
    struct stat present_info;
};

#define REVIEW_NONE                                                                                \
    {                                                                                              \
        .present = -1                                                                              \
    }
#define AUTO_REVIEW AUTO(review_release)
void review_release(struct content_review *review);

struct reviewer *reviewer_new(void);

/* request is the write that a guard asks about, and folder holds its target. Nothing may be able to
 * write to content, a descriptor, any more. */
void review_content(struct broker *broker, struct process *process, const struct request *request,
                    int folder, int content, struct content_review *review);

/* What is to take that name in place of the run's content, or NULL. A temporary file keeps its
 * placeholders. */
const struct buffer *review_restored(const struct content_review *review, const char *path);

/* The content has been allowed, and has taken the name `path`. */
void review_note_landed(struct broker *broker, const struct content_review *review,
                        const char *path, int content);

/* Whether a new file with that content would need no question, by its format alone. */
bool review_is_harmless(struct broker *broker, const char *path, int content);

/* Whether the run may remove a guarded file or change its mode: git can bring it back, the run made
 * it, or it is state that a tool makes and removes as it works. */
bool review_is_replaceable(struct broker *broker, const char *path);

/* Whether the run made this file to replace a guarded one, and its content was allowed for that. */
bool review_is_temporary(struct broker *broker, const char *path);

/* Keeps the version of a guarded file that is about to be removed known. */
void review_note_removal(struct broker *broker, const char *path, int file);

/* The run has made a guarded folder or symlink. */
void review_note_made(struct broker *broker, const struct process *process, const char *path);

/* The length of the outermost guarded folder or repository above path that this process made, or 0.
 */
size_t review_made_folder(struct broker *broker, const struct process *process, const char *path);

/* Makes it an allow, with a reason for the log. */
void ruling_allow_by_content(struct ruling *ruling, const char *why);
