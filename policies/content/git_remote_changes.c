/* git_remote_changes.c - whether a change to git's configuration redirects a plain push or pull. */
#include "policies/content/git_changes.h"

#include "policies/content/plain_values.h"
#include "share/base/path.h"
#include "share/base/text.h"

static bool chooses_remote(const struct git_setting *setting)
{
    return git_setting_is(setting, "branch.*.remote") ||
           git_setting_is(setting, "branch.*.pushremote") ||
           git_setting_is(setting, "remote.pushdefault");
}

/* `remote` is a name or a URL. Returns NULL for a name that this file does not define. */
static const char *url_of(const struct git_config *config, const char *remote)
{
    for (const struct git_setting *at = config->items; at < config->items + config->count; at++)
        if (git_setting_is(at, "remote.*.url") && text_equal(at->subsection, remote))
            return at->value;
    return value_is_remote_name(remote) || text_equal(remote, ".") ? NULL : remote;
}

static bool has_url(const struct git_config *config, const char *url)
{
    for (const struct git_setting *at = config->items; at < config->items + config->count; at++)
        if (text_equal(at->value, url) &&
            (git_setting_is(at, "remote.*.url") || chooses_remote(at)))
            return true;
    return false;
}

static bool has_choice(const struct git_config *config, const struct git_setting *choice)
{
    for (const struct git_setting *at = config->items; at < config->items + config->count; at++)
        if (text_equal(at->subsection, choice->subsection) && text_equal(at->key, choice->key) &&
            text_equal(at->value, choice->value) && chooses_remote(at))
            return true;
    return false;
}

/* With no branch, whether the file has a remote.pushDefault. */
static bool has_remote_for(const struct git_config *config, const char *branch)
{
    for (const struct git_setting *at = config->items; at < config->items + config->count; at++)
        if (text_equal(at->subsection, branch) && chooses_remote(at))
            return true;
    return false;
}

/* Else a later run could add the remote again, with another URL. */
static bool is_removed(const char *remote, const struct git_config *first,
                       const struct git_config *present, const struct git_config *after)
{
    const char *url = value_is_remote_name(remote) ? url_of(first, remote) : NULL;
    return url && has_url(present, url) && !has_url(after, url);
}

bool git_remotes_are_kept(const char *path, const struct git_config *first,
                          const struct git_config *present, const struct git_config *after)
{
    for (const struct git_setting *at = after->items; at < after->items + after->count; at++) {
        if (!chooses_remote(at))
            continue;
        const char *url = url_of(after, at->value);
        if (has_choice(present, at) && text_equal(url, url_of(present, at->value)))
            continue;
        /* config.worktree overrides another file, whose branches and remotes are not seen here. */
        if (!text_equal(path_name(path), "config") ||
            (url && has_remote_for(first, at->subsection) && !has_url(first, url)))
            return false;
    }
    for (const struct git_setting *at = first->items; at < first->items + first->count; at++)
        if (chooses_remote(at) && is_removed(at->value, first, present, after))
            return false;
    return !is_removed("origin", first, present, after);
}

/* Git takes a remote that has no URL for a URL itself. */
static void add_urls(const struct git_config *config, const char *remote, struct string_list *urls)
{
    size_t count = urls->count;
    for (const struct git_setting *at = config->items; at < config->items + config->count; at++)
        if (git_setting_is(at, "remote.*.url") && text_equal(at->subsection, remote) && at->value)
            string_list_add(urls, at->value);
    if (urls->count == count)
        string_list_add(urls, remote);
}

static void list_promisor_urls(const struct git_config *config, struct string_list *urls)
{
    for (const struct git_setting *at = config->items; at < config->items + config->count; at++) {
        bool marks_remote = git_setting_is(at, "remote.*.promisor") ||
                            git_setting_is(at, "remote.*.partialclonefilter");
        const char *remote = marks_remote                                    ? at->subsection
                             : git_setting_is(at, "extensions.partialclone") ? at->value
                                                                             : NULL;
        if (remote)
            add_urls(config, remote, urls);
    }
}

bool git_promisors_are_kept(const struct git_config *present, const struct git_config *after)
{
    AUTO_STRINGS struct string_list old = { 0 }, new = { 0 };
    list_promisor_urls(present, &old);
    list_promisor_urls(after, &new);
    for (size_t i = 0; i < new.count; i++)
        if (!string_list_contains(&old, new.items[i]))
            return false;
    return true;
}
