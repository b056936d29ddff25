/* project.h - where a run works. All paths are absolute and resolved. */
#pragma once

#include "share/base/error.h"

#include <stdbool.h>

struct project {
    char *workspace; /* the git top level, else the current directory */
    char *root;      /* names the project: the same for all worktrees of a repository */
    char *git_dir;   /* the workspace's own git folder, or NULL outside a repository */
    char *git_common_dir;
    char *home;
    bool ignores_case; /* the workspace, its git folder or home is on a filesystem that does */
    char *trial;       /* the folder that takes the run's changes if it is a trial, or NULL */
};

/* named is --workspace, or NULL; without it, home and / are refused as workspaces. */
int project_find(const char *named, struct project *project, struct error *error);
void project_release(struct project *project);

/* The host folder that stands for a `private` path in this project. The caller frees it. */
char *project_private_folder(const struct project *project, const char *path);

/* The path that follows a label in one of git's files, resolved from that folder; or NULL. The
 * caller frees it. */
char *project_read_pointer(const char *folder, const char *name, const char *label);
