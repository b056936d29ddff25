/* trial_start_up.h - tells which of a trial's changes take effect by themselves after a merge:
 * start-up files, autostart, settings that name programs, and programs on PATH. It decides what is
 * shown first, and never what is merged. */
#pragma once

#include "tui/work/trial_changes.h"

struct start_up_change {
    const struct trial_change *change;
    const char *class; /* such as "shell start-up" or "autostart" */
    char *shadowed;    /* the program on PATH that has the same name, or NULL */
    size_t rank;
};

/* The most telling classes come first. */
struct start_up_changes {
    struct start_up_change *items;
    size_t count;
};

#define AUTO_START_UP AUTO(trial_start_up_release)

void trial_start_up_find(const struct trial_changes *changes, struct start_up_changes *found);
void trial_start_up_release(struct start_up_changes *found);
