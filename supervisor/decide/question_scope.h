/* question_scope.h - finds the folder or file that a series of file requests is about, so that one
 * answer covers them all. A run chooses its own arguments and names, so a scope only ever changes
 * the question that the person sees, or covers a new temporary file. The caller frees the
 * results. */
#pragma once

#include "policies/request.h"
#include "supervisor/process/process.h"

/* The folder above path that the command was told to process, as in `rm -r DIR` or `cat` with many
 * of its files; or NULL. */
char *scope_folder(const struct command *command, const char *path);

/* Whether the command is `rm -r`, and was given that folder. */
bool scope_removes_tree(const struct command *command, const char *folder);

/* Whether the command is `sed -i` or `perl -i`, and was given that file. */
bool scope_edits_in_place(const struct command *command, const char *path);

/* Whether the command is `cat` or the like, and was given that file. */
bool scope_prints_file(const struct command *command, const char *path);

bool scope_is_temporary(const struct command *command, const struct request *request);

/* Whether it is a temporary name with a pid or random letters, which will not come again. */
bool scope_is_random(const struct request *request);

/* The sibling that a new temporary file is to be renamed to, or NULL if nothing says. */
char *scope_final_path(const struct command *command, const char *path);

/* False for home, its ancestors, and folders directly under /. */
bool scope_is_narrow(const char *folder, const char *home);
