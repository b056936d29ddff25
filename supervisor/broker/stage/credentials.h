/* credentials.h - whether a guarded file holds a credential, and its masked copy. Broker threads.
 */
#pragma once

#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/helpers/review/mask_job.h"

struct credentials *credentials_new(void);

/* Fills an empty masked_file for a pinned regular file. */
int credentials_find(struct broker *broker, const char *path, int fd, struct masked_file *file);

/* Whether the file hides nothing from the run: there is none (fd is -1), it holds no credential, or
 * the run wrote it. Where the guard is a shipped `ask`, also if git has that content or an earlier
 * run wrote it. */
bool credentials_are_absent(struct broker *broker, const char *path, int fd,
                            const struct decision *guard);

/* The run has replaced one pinned regular file with another. If it could read the first anyway and
 * the second holds no credential, the second hides nothing from a run either. */
void credentials_note_edit(struct broker *broker, const char *path, int before, int after);

/* A read-only descriptor of the masked copy, or -errno. The first for a path is announced. */
int credentials_open_masked(struct broker *broker, const char *path, int fd);

/* Appends `edited` with values for its placeholders, from the path's present content or a version
 * that the run was given masked. -ENOKEY if one cannot get its value back. */
int credentials_restore(struct broker *broker, const char *path, const struct buffer *present,
                        const struct buffer *edited, struct buffer *restored);

/* What the run wrote, a descriptor, has landed at that path. */
void credentials_note_written(struct broker *broker, const char *path, int content);

/* Whether the run has been given a masked copy of that path. */
bool credentials_were_masked(struct broker *broker, const char *path);

/* A read-only descriptor of a file in memory, with the mode and times of `like`; or -errno. */
int memory_file_new(const struct buffer *content, const struct stat *like);
