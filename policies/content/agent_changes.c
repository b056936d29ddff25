#include "policies/content/agent_changes.h"

#include "policies/content/document.h"
#include "policies/content/plain_values.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

struct document_comparison {
    const struct content_change *change;
    const struct document *bases;
    const char *project; /* the key in "projects" that is being compared, or NULL */
};

/* Agents record a linked worktree under the path of the repository's main worktree. */
static bool is_own_folder(const struct content_change *change, const char *path)
{
    AUTO_FREE char *clean = path_clean("/", path);
    AUTO_FREE char *dot_git = path_join(clean, ".git");
    return text_equal(clean, path) &&
           (path_within(path, change->workspace) || text_equal(dot_git, change->git_common_dir));
}

static bool comes_back(const struct document_comparison *comparison, const struct node *old,
                       const struct node *new)
{
    for (size_t i = 1; !old && new &&i < comparison->change->base_count; i++) {
        const struct node *table = &comparison->bases[i].root;
        if (comparison->project)
            table = node_member(node_member(table, "projects"), comparison->project);
        if (node_equal(node_member(table, new->key), new))
            return true;
    }
    return false;
}

/* Whether no string in the value could be a command, or a URL or path of its own. */
static bool is_plain_data(const struct node *value)
{
    const char *text = node_string(value);
    if (text && *text)
        return value_is_made_of(text, "._-:@+[]") && !strchr(".-", *text);
    for (const struct node *child = value ? value->first : NULL; child; child = child->next)
        if (!is_plain_data(child))
            return false;
    return true;
}

static bool is_empty(const struct node *value)
{
    return !value || value->type == NODE_NULL || (!value->text && !value->first);
}

static bool is_false(const struct node *value)
{
    return !value || (value->type == NODE_BOOLEAN && text_equal(value->text, "false"));
}

static bool compare_documents(const struct content_change *change, enum document_syntax syntax,
                              member_change_function *allow)
{
    AUTO_DOCUMENT struct document after = { 0 };
    AUTO_FREE struct document *bases = memory_new(change->base_count * sizeof *bases);
    bool harmless =
        document_parse(change->content, syntax, &after) && !node_has_ambiguous_key(&after.root);
    for (size_t i = 0; harmless && i < change->base_count; i++) {
        bases[i].root.type = NODE_TABLE;
        if (change->bases[i].length && (!document_parse(&change->bases[i], syntax, &bases[i]) ||
                                        node_has_ambiguous_key(&bases[i].root))) {
            document_release(&bases[i]);
            harmless = i > 0;
        }
    }
    struct document_comparison comparison = { change, bases, NULL };
    harmless = harmless && node_changes_allowed(&bases->root, &after.root, allow, &comparison);
    for (size_t i = 0; i < change->base_count; i++)
        document_release(&bases[i]);
    return harmless;
}

/* Claude Code's file has hundreds of counters, notices and caches, and each release adds more. So
 * besides the keys that are listed by name, a key is harmless if a word in its name says that it
 * records something, and no word says that the record is of a person's consent or of a program. */
#define CLAUDE_RECORD_WORDS                                                                        \
    "count counts num total last first at time timestamp date version history usage use used "     \
    "seen shown viewed visited dismissed checked attempted complete completed migration migrated " \
    "onboarding notice notices notifications hint hints tip tips nudge upsell callout banner "     \
    "announcement impressions survey metrics id"

#define CLAUDE_CONSENT_WORDS                                                                       \
    "trust* permission* approv* accept* allow* grant* consent* enable* bypass* danger* skip* "     \
    "sandbox* terms dialog prompt policy settings remote mcp* server* hook* plugin* command* "     \
    "helper* env key* token url* path* proxy"

/* These hold plain data. */
#define CLAUDE_PLAIN_KEYS                                                                          \
    "theme verbose editorMode installMethod autoUpdates autoUpdatesProtectedForNative "            \
    "autoCompactEnabled preferredNotifChannel showSpinnerTree showExpandedTodos pluginUsage* "     \
    "officialMarketplaceAutoInstall* hasResetAutoModeOptInForDefaultOffer unpinOpus* "             \
    "hasAvailableSubscription hasAcknowledgedCostThreshold penguinModeOrgEnabled "                 \
    "claudeCodeFirstTokenDate shiftEnterKeyBindingInstalled hasUsedRemoteControl "                 \
    "hasClaudeMdExternalIncludesWarningShown tipsHistory* "                                        \
    "fullscreenBootPending lowerAutoWindowAskedOf"

/* These hold text that is only shown or compared. */
#define CLAUDE_TEXT_KEYS                                                                           \
    "oauthAccount customApiKeyResponses exampleFiles claudeAiMcpEverConnected lastModelUsage"

/* The words of a camelCase name, in lower case. */
static void split_name(const char *name, struct string_list *words)
{
    while (*name) {
        size_t capitals = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
        size_t small = strspn(name + capitals, "abcdefghijklmnopqrstuvwxyz");
        size_t length = capitals > 1 && small ? capitals - 1 : capitals + small;
        char *word = memory_copy(name, length);
        for (char *at = word; *at; at++)
            *at |= 0x20;
        string_list_give(words, word);
        name += length ?: 1;
    }
}

static bool has_word(const struct string_list *words, const char *choices)
{
    for (size_t i = 0; i < words->count; i++)
        if (value_is_one_of(words->items[i], choices))
            return true;
    return false;
}

static bool is_claude_record(const char *key, const struct node *value)
{
    enum { MAX_KEY_LENGTH = 100 };
    if (strlen(key) > MAX_KEY_LENGTH)
        return false;
    if (text_ends(key, "Count") && (!value || value->type == NODE_NUMBER))
        return true;
    AUTO_STRINGS struct string_list words = { 0 };
    split_name(key, &words);
    if (has_word(&words, CLAUDE_CONSENT_WORDS))
        return false;
    return has_word(&words, "cache cached") ||
           (has_word(&words, CLAUDE_RECORD_WORDS) && is_plain_data(value));
}

static bool has_item(const struct node *array, const struct node *item)
{
    for (const struct node *at = array ? array->first : NULL; at; at = at->next)
        if (node_equal(at, item))
            return true;
    return false;
}

/* githubRepoPaths lists the folders where each repository is checked out. */
static bool allow_own_checkout(const char *key, const struct node *old, const struct node *new,
                               const void *data)
{
    enum { MAX_CHECKOUTS = 1000 };
    size_t count = 0;
    for (const struct node *item = new ? new->first : NULL; item; item = item->next) {
        bool is_own = node_string(item) && is_own_folder(data, item->text);
        if (++count > MAX_CHECKOUTS || (!is_own && !has_item(old, item)))
            return false;
    }
    return !new || new->type == NODE_ARRAY;
}

/* activeWorktreeSession has the folders, branch and ids of `claude --worktree`. */
static bool allow_own_worktree(const char *key, const struct node *old, const struct node *new,
                               const void *data)
{
    const char *text = node_string(new);
    if (text && *text == '/')
        return is_own_folder(data, text);
    return text ? value_is_remote_name(text) && !strstr(text, "..") : is_plain_data(new);
}

static member_change_function allow_claude_project;

/* A project's entry has keys of the same kinds as the top level. */
static bool allow_claude_key(const char *key, const struct node *old, const struct node *new,
                             const void *data)
{
    const struct document_comparison *comparison = data;
    const struct content_change *change = comparison->change;
    if (text_equal(key, "projects") && !comparison->project)
        return node_changes_allowed(old, new, allow_claude_project, comparison);
    if (text_equal(key, "githubRepoPaths"))
        return node_changes_allowed(old, new, allow_own_checkout, change);
    if (text_equal(key, "activeWorktreeSession"))
        return is_empty(new) || node_changes_allowed(NULL, new, allow_own_worktree, change);
    if (text_equal(key, "hasTrustDialogAccepted") && comparison->project &&
        is_own_folder(change, comparison->project))
        return is_plain_data(new);

    /* A new API key would send later sessions to another account. Logging out removes it. */
    bool withdraws = (text_starts(key, "has") || text_equal(key, "primaryApiKey")) && is_false(new);
    return withdraws || (is_empty(old) && is_empty(new)) ||
           value_is_one_of(key, CLAUDE_TEXT_KEYS) ||
           (value_is_one_of(key, CLAUDE_PLAIN_KEYS) && is_plain_data(new)) ||
           is_claude_record(key, new) || comes_back(comparison, old, new);
}

static bool allow_claude_project(const char *key, const struct node *old, const struct node *new,
                                 const void *data)
{
    struct document_comparison inner = *(const struct document_comparison *)data;
    inner.project = key;
    return node_changes_allowed(old, new, allow_claude_key, &inner);
}

bool claude_state_is_harmless(const struct content_change *change)
{
    return compare_documents(change, SYNTAX_JSON, allow_claude_key);
}

#define CODEX_MODEL_KEYS                                                                           \
    "model review_model model_reasoning_effort plan_mode_reasoning_effort "                        \
    "model_reasoning_summary model_verbosity service_tier personality"

#define CODEX_DISPLAY_KEYS                                                                         \
    "theme status_line terminal_title pet pet_anchor model_availability_nux session_picker_view "  \
    "agents_overview_grouping resume_cwd"

static bool allow_codex_model(const char *key, const struct node *old, const struct node *new,
                              const void *data)
{
    return value_is_one_of(key, CODEX_MODEL_KEYS) &&
           (!new || value_is_made_of(node_string(new), "._-:/"));
}

static bool allow_codex_profile(const char *key, const struct node *old, const struct node *new,
                                const void *data)
{
    return node_changes_allowed(old, new, allow_codex_model, NULL);
}

static bool allow_codex_display(const char *key, const struct node *old, const struct node *new,
                                const void *data)
{
    const struct node *value = new ?: old;
    bool is_switch = value->type == NODE_BOOLEAN || value->type == NODE_NUMBER;
    return is_switch || (value_is_one_of(key, CODEX_DISPLAY_KEYS) && is_plain_data(new));
}

/* A project that the user has marked "untrusted" must stay so. */
static bool allow_codex_trust(const char *key, const struct node *old, const struct node *new,
                              const void *data)
{
    return text_equal(key, "trust_level") && !text_equal(node_string(old), "untrusted") &&
           (!new || value_is_one_of(node_string(new), "trusted untrusted"));
}

static bool allow_codex_project(const char *key, const struct node *old, const struct node *new,
                                const void *data)
{
    return is_own_folder(data, key) && node_changes_allowed(old, new, allow_codex_trust, NULL);
}

static bool allow_codex_key(const char *key, const struct node *old, const struct node *new,
                            const void *data)
{
    const struct document_comparison *comparison = data;
    if (text_equal(key, "projects"))
        return node_changes_allowed(old, new, allow_codex_project, comparison->change);
    if (text_equal(key, "profiles"))
        return node_changes_allowed(old, new, allow_codex_profile, NULL);
    if (text_equal(key, "tui"))
        return node_changes_allowed(old, new, allow_codex_display, NULL);
    if (text_equal(key, "notice"))
        return is_plain_data(new);
    return allow_codex_model(key, old, new, NULL) || comes_back(comparison, old, new);
}

/* Other programs have a config.toml too, such as Cargo and mise in a project. To those, Codex's
 * harmless keys mean nothing. */
bool codex_config_is_harmless(const struct content_change *change)
{
    return compare_documents(change, SYNTAX_TOML, allow_codex_key);
}

#define COPILOT_HEADER                                                                             \
    "// User settings belong in settings.json.\n// This file is managed automatically.\n"

#define COPILOT_RECORD_KEYS                                                                        \
    "appTipShown askedSetupTerminals autoFeedbackLastPromptedAt firstLaunchAt recentModelIds "     \
    "reasoningSummariesCleanupDone sandboxCredentialProxyCaDeclined sandboxOnboardingShown"

static bool allow_copilot_key(const char *key, const struct node *old, const struct node *new,
                              const void *data)
{
    const struct document_comparison *comparison = data;
    if (!text_equal(key, "trustedFolders") || !new || new->type != NODE_ARRAY)
        return value_is_one_of(key, COPILOT_RECORD_KEYS);
    for (const struct node *folder = new->first; folder; folder = folder->next)
        if (!has_item(old, folder) &&
            !(node_string(folder) && is_own_folder(comparison->change, folder->text)))
            return false;
    return true;
}

static struct buffer without_copilot_header(const struct buffer *text)
{
    size_t size = text_starts(buffer_text(text), COPILOT_HEADER) ? strlen(COPILOT_HEADER) : 0;
    return size ? (struct buffer){ .data = text->data + size, .length = text->length - size }
                : *text;
}

/* Other programs have a config.json too, so only a file with Copilot CLI's header counts as
 * Copilot's.
 */
bool copilot_state_is_harmless(const struct content_change *change)
{
    const struct buffer before = without_copilot_header(change->bases);
    const struct buffer after = without_copilot_header(change->content);
    struct content_change json = *change;
    json.bases = &before;
    json.base_count = 1;
    json.content = &after;
    return after.length < change->content->length &&
           compare_documents(&json, SYNTAX_JSON, allow_copilot_key);
}

static bool allow_qwen_key(const char *key, const struct node *old, const struct node *new,
                           const void *data)
{
    return value_is_one_of(key, "version generation legacyProjectionHash") ||
           (text_equal(key, "extensions") && is_empty(old) && is_empty(new));
}

bool qwen_extensions_are_harmless(const struct content_change *change)
{
    return compare_documents(change, SYNTAX_JSON, allow_qwen_key);
}

/* opencode puts the name of its schema first in each file of settings. It expands variables and
 * files even within comments, so the bytes are compared. */
bool opencode_config_is_harmless(const struct content_change *change)
{
    static const char start[] = "{\n  \"$schema\": \"https://opencode.ai/config.json\"";
    const char *before = buffer_text(change->bases);
    const char *after = buffer_text(change->content);
    if (!text_starts(after, start) || strlen(before) != change->bases->length)
        return false;
    after += strlen(start);
    before += strspn(before, " \t\r\n");
    return *before ? *before == '{' && *after == ',' && text_equal(after + 1, before + 1)
                   : text_equal(after, "\n}");
}

/* A login of the type "wellknown" names a server from which opencode takes further settings. */
static bool allow_opencode_login(const char *key, const struct node *old, const struct node *new,
                                 const void *data)
{
    const char *type = node_string(node_member(new, "type"));
    return !new || (type && value_is_one_of(type, "api oauth"));
}

bool opencode_logins_are_harmless(const struct content_change *change)
{
    return compare_documents(change, SYNTAX_JSON, allow_opencode_login);
}
