/* trial_content.h - the content that each of a trial's files is to get. It puts back what the trial
 * was not shown, and keeps what the person has changed in other lines since. */
#pragma once

#include "tui/work/trial_changes.h"

#define TRIAL_CHANGED_SINCE "has changed since the trial began"

/* Takes changes in which every file whose ctime is later than the trial's start is a conflict. */
int trial_content_settle(struct trial_changes *changes, struct error *error);

/* Call it before a rewritten file is merged. If the merge is then interrupted, the next one knows
 * that content for its own, and does not take it for the person's. Returns 0 or -errno. */
int trial_content_note_merged(const struct trial *trial, const struct trial_change *change);
