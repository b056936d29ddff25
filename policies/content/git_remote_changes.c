/* git_remote_changes.c - whether a change to git's configuration redirects a plain push or pull.
 *
 * A redirection can be spread over several runs: one adds a remote or drops a branch's tracking,
 * and the next points the branch at that remote. So each harmless change leaves notes for later
 * runs. A note is the digest of a fact, on a line of its own. */
#include "policies/content/git_changes.h"

#include "policies/content/plain_values.h"
#include "policies/redact/placeholder.h"
#include "share/base/digest.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

enum remote_fact {
    FACT_ADDED_URL,  /* a run added this URL */
    FACT_BRANCH_HAD, /* a run took this URL, or with none any remote, away from this branch */
    FACT_REMOTE_HAD, /* a run removed the remote of this name, with this URL or any */
};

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

/* A password in a URL is a placeholder when the file is next read, so it is left out. The caller
 * frees the result. */
static char *without_login(const char *url)
{
    const char *scheme_end = strstr(url, "://");
    const char *host = scheme_end ? scheme_end + strlen("://") : NULL;
    const char *login_end = host ? memrchr(host, '@', strcspn(host, "/")) : NULL;
    return login_end ? string_format("%.*s%s", (int)(host - url), url, login_end + 1)
                     : string_copy(url);
}

static struct hex_digest note_of(const struct content_change *change, enum remote_fact fact,
                                 const char *name, const char *url)
{
    AUTO_FREE char *plain = without_login(url ?: "");
    AUTO_FREE char *text = string_format("%d\n%s\n%s\n%s", fact, change->path, name ?: "", plain);
    return sha256_hex(text, strlen(text));
}

static bool is_noted(const struct content_change *change, enum remote_fact fact, const char *name,
                     const char *url)
{
    return change->remote_notes &&
           strstr(buffer_text(change->remote_notes), note_of(change, fact, name, url).text);
}

static void add_note(const struct content_change *change, enum remote_fact fact, const char *name,
                     const char *url)
{
    if (change->new_remote_notes && !is_noted(change, fact, name, url))
        buffer_add_format(change->new_remote_notes, "%s\n", note_of(change, fact, name, url).text);
}

static void add_notes(const struct content_change *change, const struct git_config *first,
                      const struct git_config *present, const struct git_config *after)
{
    for (const struct git_setting *at = after->items; at < after->items + after->count; at++) {
        const char *url = git_setting_is(at, "remote.*.url") ? at->value
                          : chooses_remote(at)               ? url_of(after, at->value)
                                                             : NULL;
        if (url && !has_url(present, url) && !has_url(first, url))
            add_note(change, FACT_ADDED_URL, NULL, url);
    }
    for (const struct git_setting *at = first->items; at < first->items + first->count; at++) {
        if (chooses_remote(at) && !has_remote_for(after, at->subsection)) {
            add_note(change, FACT_BRANCH_HAD, at->subsection, NULL);
            add_note(change, FACT_BRANCH_HAD, at->subsection, url_of(first, at->value));
        } else if (git_setting_is(at, "remote.*.url") && !url_of(after, at->subsection)) {
            add_note(change, FACT_REMOTE_HAD, at->subsection, NULL);
            add_note(change, FACT_REMOTE_HAD, at->subsection, at->value);
        }
    }
}

/* Whether the file had the URL when the run began, and no earlier run put it there. Masking has
 * changed a URL with a placeholder after its host, so a note about it would not be found. */
static bool is_users_url(const struct content_change *change, const struct git_config *first,
                         const char *url)
{
    AUTO_BUFFER struct buffer plain = { 0 };
    AUTO_FREE char *text = without_login(url);
    buffer_add_text(&plain, text);
    return has_url(first, url) && !placeholder_occurs_in(&plain) &&
           !is_noted(change, FACT_ADDED_URL, NULL, url);
}

/* A run could leave the user on a new branch whose plain push goes to a host that the run chose. So
 * a person approves the first branch that tracks such a URL, unless the repository is one that had
 * no remote, as a new clone is. */
static bool new_branch_may_use(const struct git_config *first, const struct git_config *present,
                               const char *url)
{
    bool had_any_url = false;
    for (const struct git_setting *at = first->items; at < first->items + first->count; at++)
        had_any_url |= git_setting_is(at, "remote.*.url");
    for (const struct git_setting *at = present->items; at < present->items + present->count; at++)
        if (chooses_remote(at) && text_equal(url_of(present, at->value), url))
            return true;
    return !had_any_url || !strchr(url, ':');
}

static bool branch_may_use(const struct content_change *change, const struct git_config *first,
                           const struct git_config *present, const char *branch, const char *url)
{
    for (const struct git_setting *at = first->items; at < first->items + first->count; at++)
        if (text_equal(at->subsection, branch) && chooses_remote(at) &&
            text_equal(url_of(first, at->value), url))
            return true;
    bool had_remote =
        has_remote_for(first, branch) || is_noted(change, FACT_BRANCH_HAD, branch, NULL);
    return (!had_remote && new_branch_may_use(first, present, url)) ||
           is_users_url(change, first, url) || is_noted(change, FACT_BRANCH_HAD, branch, url);
}

/* As when one run renames `origin`, and a later one adds another. */
static bool takes_removed_name(const struct content_change *change, const struct git_config *first,
                               const struct git_config *present, const struct git_setting *setting)
{
    const char *name = setting->subsection;
    return git_setting_is(setting, "remote.*.url") && setting->value && !url_of(present, name) &&
           is_noted(change, FACT_REMOTE_HAD, name, NULL) &&
           !is_noted(change, FACT_REMOTE_HAD, name, setting->value) &&
           !is_users_url(change, first, setting->value);
}

bool git_remotes_are_kept(const struct content_change *change, const struct git_config *first,
                          const struct git_config *present, const struct git_config *after)
{
    add_notes(change, first, present, after);
    for (const struct git_setting *at = after->items; at < after->items + after->count; at++) {
        if (takes_removed_name(change, first, present, at))
            return false;
        if (!chooses_remote(at))
            continue;
        const char *url = url_of(after, at->value);
        if (has_choice(present, at) && text_equal(url, url_of(present, at->value)))
            continue;
        /* config.worktree overrides another file, whose branches and remotes are not seen here. */
        if (!text_equal(path_name(change->path), "config") ||
            (url && !branch_may_use(change, first, present, at->subsection, url)))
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
