/* trial_merge.h - makes a trial's changes on the disk, and records them in its run's undo journal.
 *
 * Each file is written under a temporary name and then renamed, and the trial is removed only once
 * all is on the disk. So after a crash each file is the old one or the new one, and merging again
 * does the rest. */
#pragma once

#include "tui/work/trial_changes.h"

/* Fails, naming the cause, if there is a conflict or too little room. */
int trial_merge_check(const struct trial_changes *changes, struct error *error);

/* The caller holds trial_lock, and has checked the changes. */
int trial_merge(struct trial *trial, const struct trial_changes *changes, struct error *error);
