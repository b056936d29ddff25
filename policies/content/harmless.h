/* harmless.h - whether a change to a guarded file touches only keys that run nothing and redirect
 * nothing. Only harmless keys are listed, and content that its own program might read differently
 * is never harmless. No I/O. Any thread. */
#pragma once

#include "share/base/string_list.h"

enum file_format {
    FORMAT_NONE,
    FORMAT_GIT_CONFIG,
    FORMAT_GIT_LINK, /* a .git file */
    FORMAT_GIT_COMMONDIR,
    FORMAT_GIT_ALTERNATES,
    FORMAT_GIT_TODO,
    FORMAT_GIT_SEQUENCER_OPTIONS,
    FORMAT_GIT_STRATEGY, /* a rebase's strategy, strategy_opts, gpg_sign_opt and the like */
                         /* Agents' files come last. */
    FORMAT_CLAUDE_STATE, /* .claude.json */
    FORMAT_CODEX_CONFIG,
    FORMAT_COPILOT_STATE,   /* config.json */
    FORMAT_QWEN_EXTENSIONS, /* which of them are enabled */
    FORMAT_OPENCODE_CONFIG,
    FORMAT_OPENCODE_LOGINS, /* auth.json */
};

/* By name alone, for a path that is known to be guarded. */
enum file_format file_format_of(const char *path);

/* Paths are absolute and clean. */
struct content_change {
    enum file_format format;
    const char *path;
    const char *workspace;
    const char *git_common_dir; /* may be NULL */

    /* Trusted versions of the file. The first is what is there now, empty if nothing is. The others
     * are earlier ones, so that a key which was removed may come back. */
    const struct buffer *bases;
    size_t base_count;

    const struct buffer *content;

    /* What the project's runs have done to git's remotes, and what this change adds to that; see
     * git_remote_changes.c. Both are NULL if no such notes are kept. */
    const struct buffer *remote_notes;
    struct buffer *new_remote_notes;
};

/* A new core.hooksPath is added to hook_folders as an absolute path. The change is then harmless
 * only if that folder is guarded and empty, which the caller must check. */
bool change_is_harmless(const struct content_change *change, struct string_list *hook_folders);
