/* git_config_changes.c - which changes to a repository's configuration are harmless.
 *
 * A free setting may come, go and change. All others are fixed: they must stay, in their order,
 * except as may_remove and may_add say. */
#include "policies/content/git_changes.h"

#include "policies/content/git_config.h"
#include "policies/content/plain_values.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

/* Each setting that is added or removed is compared with all others. */
enum { MAX_FIXED_CHANGES = 256 };

#define BOOLEAN "true false yes no on off 1 0"

static bool is_word(const char *value)
{
    return value_is_made_of(value, "._-+:=/,") && *value != '-';
}

static bool is_text(const char *value)
{
    for (const char *at = value; at && *at; at++)
        if ((unsigned char)*at < ' ' && *at != '\n' && *at != '\t')
            return false;
    return value;
}

static bool is_remote_or_local(const char *value)
{
    return value_is_remote_name(value) || text_equal(value, ".");
}

/* Any other destination would let a later fetch overwrite the user's branches. */
static bool is_tracking_refspec(const char *value)
{
    const char *colon = value_is_line(value) ? strchr(value, ':') : NULL;
    return colon && !strchr(colon + 1, ':') &&
           value_is_one_of(colon + 1, "refs/remotes/* refs/tags/*");
}

/* A value is one of choices, or has the form. */
static const struct free_setting {
    const char *pattern;
    const char *choices;
    bool (*has_form)(const char *value);
} free_settings[] = {
    { "core.repositoryformatversion", .choices = "0 1" },
    { "core.filemode", .choices = BOOLEAN },
    { "core.bare", .choices = BOOLEAN },
    { "core.logallrefupdates", .choices = BOOLEAN " always" },
    { "core.ignorecase", .choices = BOOLEAN },
    { "core.precomposeunicode", .choices = BOOLEAN },
    { "core.symlinks", .choices = BOOLEAN },
    { "core.sparsecheckout", .choices = BOOLEAN },
    { "core.sparsecheckoutcone", .choices = BOOLEAN },
    { "core.autocrlf", .choices = BOOLEAN " input" },
    { "core.safecrlf", .choices = BOOLEAN " warn" },
    { "core.eol", .choices = "lf crlf native" },
    { "core.quotepath", .choices = BOOLEAN },
    { "core.longpaths", .choices = BOOLEAN },
    { "core.untrackedcache", .choices = BOOLEAN " keep" },
    { "index.sparse", .choices = BOOLEAN },
    { "user.name", .has_form = value_is_line },
    { "user.email", .has_form = value_is_line },
    { "init.defaultbranch", .has_form = is_word },
    { "pull.rebase", .choices = BOOLEAN " merges" },
    { "pull.ff", .choices = BOOLEAN " only" },
    { "push.default", .choices = "simple current upstream nothing" },
    { "push.autosetupremote", .choices = BOOLEAN },
    { "fetch.prune", .choices = BOOLEAN },
    { "merge.ff", .choices = BOOLEAN " only" },
    { "merge.conflictstyle", .choices = "merge diff3 zdiff3" },
    { "rebase.autostash", .choices = BOOLEAN },
    { "rebase.autosquash", .choices = BOOLEAN },
    { "rerere.enabled", .choices = BOOLEAN },
    { "gc.auto", .has_form = is_word },
    { "maintenance.auto", .choices = BOOLEAN },
    { "advice.*", .choices = BOOLEAN },
    { "color.ui", .choices = BOOLEAN " auto always never" },
    { "lfs.repositoryformatversion", .choices = "0" },
    { "lfs.*.access", .choices = "basic negotiate" },
    { "lfs.*.locksverify", .choices = BOOLEAN },
    { "branch.autosetupmerge", .choices = BOOLEAN " always inherit simple" },
    { "branch.autosetuprebase", .choices = "never local remote always" },
    { "branch.*.remote", .has_form = is_remote_or_local },
    { "branch.*.pushremote", .has_form = is_remote_or_local },
    { "branch.*.merge", .has_form = value_is_line },
    { "branch.*.rebase", .choices = BOOLEAN " merges" },
    { "branch.*.description", .has_form = is_text },
    { "branch.*.gh-merge-base", .has_form = value_is_line },
    { "branch.*.vscode-merge-base", .has_form = value_is_line },
    { "remote.*.fetch", .has_form = is_tracking_refspec },
    { "remote.*.tagopt", .choices = "--tags --no-tags" },
    { "remote.*.prune", .choices = BOOLEAN },
    { "remote.*.promisor", .choices = BOOLEAN },
    { "remote.*.partialclonefilter", .has_form = is_word },
    { "remote.*.gh-resolved", .has_form = is_word },
    { "submodule.active", .has_form = value_is_line },
    { "submodule.*.active", .choices = BOOLEAN },
    { "submodule.*.branch", .has_form = value_is_line },
    { "submodule.*.update", .choices = "checkout rebase merge none" },
};

/* These may be set once. Changing or removing one changes which files git reads, or who may. */
static const struct free_setting first_settings[] = {
    { "extensions.worktreeconfig", .choices = "true" },
    { "extensions.relativeworktrees", .choices = "true" },
    { "extensions.objectformat", .choices = "sha1 sha256" },
    { "extensions.refstorage", .choices = "files reftable" },
    { "extensions.partialclone", .has_form = value_is_remote_name },
    { "core.sharedrepository", .choices = "1 2" },
    { "receive.denynonfastforwards", .choices = "true" },
    { "branch.*.remote", .has_form = value_is_git_url },
    { "branch.*.pushremote", .has_form = value_is_git_url },
};

/* Without one of these, git falls back on the user's own setting or on none. */
static const char *const removable_settings[] = {
    "core.fsmonitor", "core.pager",         "core.editor",     "sequence.editor",
    "alias.*",        "remote.pushdefault", "branch.*.remote", "branch.*.pushremote",
};

/* A remote that is named like a URL would take over that URL. */
static bool has_plain_name(const struct git_setting *setting)
{
    if (setting->ambiguous)
        return false;
    if (!setting->subsection)
        return true;
    return text_equal(setting->section, "remote") ? value_is_remote_name(setting->subsection)
                                                  : value_is_line(setting->subsection);
}

static bool is_listed(const struct git_setting *setting, const struct free_setting *list,
                      size_t count)
{
    for (const struct free_setting *entry = list; entry < list + count; entry++)
        if (git_setting_is(setting, entry->pattern))
            return has_plain_name(setting) &&
                   (entry->choices ? value_is_one_of(setting->value, entry->choices)
                                   : entry->has_form(setting->value));
    return false;
}

bool git_setting_is_free(const struct git_setting *setting)
{
    return is_listed(setting, free_settings, COUNT_OF(free_settings));
}

static bool same_section(const struct git_setting *a, const struct git_setting *b)
{
    return text_equal(a->subsection, b->subsection) && text_equal(a->section, b->section);
}

static bool same_name(const struct git_setting *a, const struct git_setting *b)
{
    return same_section(a, b) && text_equal(a->key, b->key);
}

static bool same_content(const struct git_setting *a, const struct git_setting *b)
{
    return text_equal(a->key, b->key) && text_equal(a->value, b->value) &&
           text_equal(a->ambiguous, b->ambiguous);
}

static bool same_setting(const struct git_setting *a, const struct git_setting *b)
{
    return same_section(a, b) && same_content(a, b);
}

static bool has(const struct git_config *config, const struct git_setting *setting,
                bool (*same)(const struct git_setting *, const struct git_setting *))
{
    for (size_t i = 0; i < config->count; i++)
        if (same(&config->items[i], setting))
            return true;
    return false;
}

struct config_comparison {
    const struct content_change *change;
    const char *folder; /* that holds the file */
    const char *rest;   /* git_folder_rest of that */
    struct git_config after;
    struct git_config *bases; /* the first is the file as it is */
    struct string_list hook_folders;
};

static bool any_base_has(const struct config_comparison *comparison,
                         const struct git_setting *setting,
                         bool (*same)(const struct git_setting *, const struct git_setting *))
{
    for (size_t i = 0; i < comparison->change->base_count; i++)
        if (has(&comparison->bases[i], setting, same))
            return true;
    return false;
}

static bool may_remove(const struct config_comparison *comparison,
                       const struct git_setting *setting)
{
    for (size_t i = 0; i < COUNT_OF(removable_settings); i++)
        if (git_setting_is(setting, removable_settings[i]))
            return true;
    if (git_setting_is(setting, "core.worktree"))
        return git_rest_is_submodule(comparison->rest);
    return setting->subsection && value_is_one_of(setting->section, "remote branch submodule") &&
           !has(&comparison->after, setting, same_section);
}

/* The next fixed setting of like's section, from *index on. */
static const struct git_setting *next_in_section(const struct git_config *config,
                                                 const struct git_setting *like, size_t *index)
{
    while (*index < config->count) {
        const struct git_setting *setting = &config->items[(*index)++];
        if (same_section(setting, like) && !git_setting_is_free(setting))
            return setting;
    }
    return NULL;
}

/* Whether the setting's section is new, and has just what the section that vanished had. */
static bool was_renamed(const struct config_comparison *comparison,
                        const struct git_setting *setting, const struct git_setting *removed)
{
    if (!removed || !removed->subsection || !setting->subsection || !has_plain_name(setting) ||
        !text_equal(removed->section, setting->section) ||
        has(&comparison->after, removed, same_section) ||
        has(comparison->bases, setting, same_section))
        return false;
    for (size_t old_index = 0, new_index = 0;;) {
        const struct git_setting *old = next_in_section(comparison->bases, removed, &old_index);
        const struct git_setting *new = next_in_section(&comparison->after, setting, &new_index);
        if (!old || !new || !same_content(old, new))
            return !old && !new;
    }
}

/* `git remote rename` renames the remote first, and then what refers to it. */
static bool follows_renamed_remote(const struct config_comparison *comparison, const char *name)
{
    struct git_setting old = { .section = "remote",
                               .subsection =
                                   git_config_value(comparison->bases, "remote.pushdefault") };
    return value_is_remote_name(name) && old.subsection &&
           !has(&comparison->after, &old, same_section);
}

/* A submodule's work tree is a folder of the workspace that is no part of a git folder. */
static char *submodule_work_tree(const struct config_comparison *comparison, const char *value)
{
    const struct content_change *change = comparison->change;
    AUTO_FREE char *tree = value_as_path(comparison->folder, value);
    bool inside = tree && path_within(tree, change->workspace) &&
                  !text_equal(tree, change->workspace) && !git_folder_rest(change, tree);
    return inside && git_rest_is_submodule(comparison->rest) ? TAKE(tree) : NULL;
}

static bool add_hook_folder(struct config_comparison *comparison, const char *tree,
                            const char *value)
{
    char *folder = tree ? value_as_path(tree, value) : NULL;
    if (folder && !string_list_contains(&comparison->hook_folders, folder))
        string_list_add(&comparison->hook_folders, folder);
    bool added = folder;
    free(folder);
    return added;
}

/* A relative path counts from each work tree that reads this file. */
static bool add_hook_folders(struct config_comparison *comparison, const char *value)
{
    const struct content_change *change = comparison->change;
    if (!value_is_line(value) || strchr("~%:", *value))
        return false;
    bool is_own = text_equal(comparison->folder, change->git_common_dir);
    if (is_own && !add_hook_folder(comparison, change->workspace, value))
        return false;
    AUTO_FREE char *tree =
        text_equal(path_name(comparison->folder), ".git")
            ? path_parent(comparison->folder)
            : submodule_work_tree(comparison,
                                  git_config_value(&comparison->after, "core.worktree"));
    return add_hook_folder(comparison, tree, value) || is_own;
}

/* What `git clone --mirror` writes. In a repository with a work tree it would destroy branches. */
static bool is_mirror_setting(const struct config_comparison *comparison,
                              const struct git_setting *setting)
{
    bool mirrors =
        (git_setting_is(setting, "remote.*.mirror") && text_equal(setting->value, "true")) ||
        (git_setting_is(setting, "remote.*.fetch") && text_equal(setting->value, "+refs/*:refs/*"));
    return mirrors && !comparison->rest && !text_equal(path_name(comparison->folder), ".git");
}

/* removed is the first fixed setting that the change removes, or NULL. */
static bool may_add(struct config_comparison *comparison, const struct git_setting *setting,
                    const struct git_setting *removed)
{
    if (git_setting_is(setting, "core.worktree")) {
        AUTO_FREE char *tree = submodule_work_tree(comparison, setting->value);
        return tree && !setting->ambiguous;
    }
    if (git_setting_is(setting, "remote.pushdefault") && !setting->ambiguous &&
        follows_renamed_remote(comparison, setting->value))
        return true;

    /* A second value would replace the first, or be a second URL to push to. */
    if (has(comparison->bases, setting, same_name))
        return false;
    if (git_setting_is(setting, "core.hookspath"))
        return !setting->ambiguous && add_hook_folders(comparison, setting->value);

    /* An included file was not guarded while nothing included it. */
    if (any_base_has(comparison, setting, same_setting))
        return !value_is_one_of(setting->section, "include includeif");

    /* Removing a remote and adding it again is a change of its URL. */
    bool is_url =
        git_setting_is(setting, "remote.*.url") || git_setting_is(setting, "submodule.*.url");
    if (is_url && any_base_has(comparison, setting, same_name))
        return false;
    if (was_renamed(comparison, setting, removed))
        return true;
    if (!has_plain_name(setting))
        return false;

    /* config.worktree adds to the remotes of another file. */
    if (is_url)
        return value_is_git_url(setting->value) &&
               text_equal(path_name(comparison->change->path), "config");
    return is_listed(setting, first_settings, COUNT_OF(first_settings)) ||
           is_mirror_setting(comparison, setting);
}

static const struct git_setting *next_fixed(const struct git_config *config, size_t *index)
{
    while (*index < config->count && git_setting_is_free(&config->items[*index]))
        ++*index;
    return *index < config->count ? &config->items[(*index)++] : NULL;
}

static bool compare_fixed(struct config_comparison *comparison)
{
    size_t old_index = 0, new_index = 0, changes = 0;
    const struct git_setting *old = next_fixed(comparison->bases, &old_index);
    const struct git_setting *new = next_fixed(&comparison->after, &new_index);
    const struct git_setting *removed = NULL;
    while (old || new) {
        if (old && new &&same_setting(old, new)) {
            old = next_fixed(comparison->bases, &old_index);
            new = next_fixed(&comparison->after, &new_index);
        } else if (++changes > MAX_FIXED_CHANGES) {
            return false;
        } else if (old && (!new || !has(&comparison->after, old, same_setting))) {
            if (!may_remove(comparison, old))
                return false;
            removed = removed ?: old;
            old = next_fixed(comparison->bases, &old_index);
        } else {
            if (!may_add(comparison, new, removed))
                return false;
            new = next_fixed(&comparison->after, &new_index);
        }
    }
    return true;
}

/* Without a version, git ignores the extensions, and so config.worktree. */
static bool keeps_format_version(const struct config_comparison *comparison)
{
    static const char version[] = "core.repositoryformatversion";
    return git_config_value(&comparison->after, version) ||
           !git_config_value(comparison->bases, version);
}

/* From a linked worktree, these would take the main one's files, refs or reflogs out of use, or
 * have its next fetch move tags. */
static bool spares_other_worktrees(const struct config_comparison *comparison)
{
    static const char *const keys[] = { "core.bare", "core.logallrefupdates",
                                        "extensions.refstorage", "extensions.objectformat" };
    const struct content_change *change = comparison->change;
    if (!text_equal(comparison->folder, change->git_common_dir) ||
        path_within(comparison->folder, change->workspace))
        return true;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!text_equal(git_config_value(comparison->bases, keys[i]),
                        git_config_value(&comparison->after, keys[i])))
            return false;
    for (size_t i = 0; i < comparison->after.count; i++) {
        const struct git_setting *setting = &comparison->after.items[i];
        if (git_setting_is(setting, "remote.*.fetch") && setting->value &&
            strstr(setting->value, ":refs/tags/") && !has(comparison->bases, setting, same_content))
            return false;
    }
    return true;
}

/* Whether the file is one of the project's own, and not a nested repository's or a submodule's. */
static bool is_projects(const struct config_comparison *comparison)
{
    const char *common = comparison->change->git_common_dir;
    return common && path_within(comparison->folder, common) &&
           !git_rest_is_submodule(comparison->rest);
}

/* Other programs have files named config too, and a hook may source one. So outside a known git
 * folder the file must be where `git init --bare` would put it, and mean nothing to a shell. */
static bool is_surely_git(const struct config_comparison *comparison)
{
    const struct content_change *change = comparison->change;
    if (comparison->rest)
        return !text_equal(path_name(comparison->folder), "hooks");
    if (text_equal(path_name(comparison->folder), ".git"))
        return true;
    return path_within(comparison->folder, change->workspace) &&
           !strstr(comparison->folder + strlen(change->workspace), "/.") &&
           (!change->content->length ||
            value_is_made_of(change->content->data, " \t\n[]\"=/:@._+*-"));
}

/* Other readers of the format end a line at some of these. */
static bool has_control_character(const struct buffer *content)
{
    for (const char *at = buffer_text(content); *at; at++)
        if ((unsigned char)*at < ' ' && *at != '\t' && *at != '\n' && !text_starts(at, "\r\n"))
            return true;
    return false;
}

bool git_config_is_harmless(const struct content_change *change, struct string_list *hook_folders)
{
    AUTO_FREE char *folder = path_parent(change->path);
    AUTO_FREE struct git_config *bases = memory_new(change->base_count * sizeof *bases);
    struct config_comparison comparison = {
        .change = change, .folder = folder, .rest = git_folder_rest(change, folder), .bases = bases
    };
    bool harmless = is_surely_git(&comparison) && !has_control_character(change->content) &&
                    git_config_parse(change->content, &comparison.after) &&
                    git_config_parse(change->bases, bases);
    const struct git_config *first = bases;
    for (size_t i = 1; harmless && i < change->base_count; i++) {
        git_config_parse(&change->bases[i], &bases[i]);
        first = bases[i].count ? &bases[i] : first;
    }
    harmless = harmless && keeps_format_version(&comparison) &&
               spares_other_worktrees(&comparison) && compare_fixed(&comparison) &&
               (!is_projects(&comparison) || git_promisors_are_kept(bases, &comparison.after)) &&
               git_remotes_are_kept(change, first, bases, &comparison.after);
    if (harmless)
        string_list_add_all(hook_folders, &comparison.hook_folders);

    string_list_release(&comparison.hook_folders);
    git_config_release(&comparison.after);
    for (size_t i = 0; i < change->base_count; i++)
        git_config_release(&bases[i]);
    return harmless;
}
