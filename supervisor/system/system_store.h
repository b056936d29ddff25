/* system_store.h - makes, finds and removes systems. They lie in the state folder, which no run can
 * reach. system_run.h gives a run its layers. Any thread.
 *
 * Each project has names of its own, since a run can plant anything in a system. A reference is
 * NAME for the project's own system, or FOLDER:NAME for that of the project in FOLDER. */
#pragma once

#include "supervisor/system/system_state.h"

enum { MAX_SYSTEM_NAME = 64 };

struct system {
    char *folder;              /* other modules may keep files of their own in it */
    char *reference;           /* what the project that opened it calls it */
    char *base_tree;           /* an image's root; NULL for the host */
    struct system_state state; /* as last read */
};

/* A system that is being made. Nobody sees it before system_finish_create. */
struct system_draft {
    char *folder; /* becomes the system's folder, with all that is in it */
    char *tree;   /* an empty folder in it, to fill with an image's root or to replace by rename */
    char *name;
    char *project;
    int lock;
};

#define AUTO_SYSTEM AUTO(system_release)
#define AUTO_SYSTEM_DRAFT AUTO(system_draft_release)

/* For the name of a system or a snapshot; `what` is one of those two words. */
int system_check_name(const char *what, const char *name, struct error *error);

/* Fills a zeroed draft. project is a project's root. -EEXIST if it has that system already. */
int system_begin_create(const char *name, const char *project, struct system_draft *draft,
                        struct error *error);

/* policy may be NULL. */
int system_finish_create(struct system_draft *draft, enum system_base base, const char *description,
                         const struct string_list *policy, struct error *error);

/* Removes a draft that was not finished. system_sweep removes the drafts of killed processes. */
void system_draft_release(struct system_draft *draft);

/* The folder of the system that a reference stands for, which the caller frees. project is
 * the root of the project that uses it, and a relative FOLDER starts there. */
int system_locate(const char *reference, const char *project, char **folder, struct error *error);

/* Both fill a zeroed system. For the second, project may be NULL. */
int system_open(const char *reference, const char *project, struct system *system,
                struct error *error);
int system_open_folder(const char *folder, const char *project, struct system *system,
                       struct error *error);
void system_release(struct system *system);

/* Where all systems lie. The caller frees it. */
char *system_store_folder(void);

/* Adds the folder of each of the project's systems, or with NULL of every project's, in order. */
void system_list_folders(const char *project, struct string_list *folders);

/* Removes a system, even a damaged one. -EBUSY while a run uses it. */
int system_remove(const char *folder, struct error *error);

/* Deletes what killed processes have left of drafts and of removed systems. */
void system_sweep(void);
