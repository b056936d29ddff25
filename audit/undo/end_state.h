/* end_state.h - notes how a writer left the files that it changed, so that a later change by
 * somebody else shows; and takes checkpoints. The cost follows the changes since the last call. Any
 * thread.
 */
#pragma once

#include "audit/undo/recorder.h"

/* With last, the writer has ended, and so has whatever it let others write to. */
int settle_files(struct recorder *recorder, bool last, struct error *error);

/* Nothing may write to the run's open files meanwhile. Returns 1 if one of them could not be
 * saved, with the error filled; the checkpoint then stands without it. */
int settle_checkpoint(struct recorder *recorder, int number, const char *name, struct error *error);

/* A digest of a small file's content; 0 for a large or unreadable one. fd is open for reading. */
uint64_t settle_digest(int fd, const char *path);
