/* git_changes.h - change_is_harmless for each of git's files. */
#pragma once

#include "policies/content/git_config.h"
#include "policies/content/harmless.h"

bool git_config_is_harmless(const struct content_change *change, struct string_list *hook_folders);

/* Whether a plain `git push` or `git pull` still goes where it went. `first` is the oldest trusted
 * version of the file. */
bool git_remotes_are_kept(const struct content_change *change, const struct git_config *first,
                          const struct git_config *present, const struct git_config *after);

/* Whether a partial clone gets no new URL to fetch missing objects from. Any git command may
 * contact such a URL, also the checkout of a new worktree. */
bool git_promisors_are_kept(const struct git_config *present, const struct git_config *after);

bool git_link_is_harmless(const struct content_change *change);
bool git_commondir_is_harmless(const struct content_change *change);
bool git_alternates_are_harmless(const struct content_change *change);
bool git_todo_is_harmless(const struct content_change *change);
bool git_sequencer_options_are_harmless(const struct content_change *change);
bool git_strategy_is_harmless(const struct content_change *change);

/* What follows the repository's own git folder in a path, such as "" or "modules/lib"; or NULL.
 * That folder is git_common_dir, or a .git in the workspace. */
const char *git_folder_rest(const struct content_change *change, const char *path);

/* Whether such a rest is a submodule's git folder, perhaps that of a linked worktree's. */
bool git_rest_is_submodule(const char *rest);

/* Whether the setting may come, go and change in any harmless change. */
bool git_setting_is_free(const struct git_setting *setting);
