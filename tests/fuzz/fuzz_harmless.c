/* The input is a digit that picks the file, its old content, a form feed, and its new content. */
#include "policies/content/document.h"
#include "policies/content/git_config.h"
#include "policies/content/harmless.h"
#include "policies/risk/risk.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <assert.h>

static const char *const paths[] = {
    "/w/.git/config",
    "/w/.git/modules/a/config",
    "/w/a/.git",
    "/w/.git/worktrees/a/commondir",
    "/w/.git/rebase-merge/git-rebase-todo",
    "/w/.git/sequencer/opts",
    "/w/.git/rebase-merge/strategy_opts",
    "/h/.claude.json",
    "/h/.codex/config.toml",
};

static void assert_no_new_command(const struct buffer *old, const struct buffer *new)
{
    AUTO_GIT_CONFIG struct git_config before = { 0 }, after = { 0 };
    git_config_parse(old, &before);
    assert(git_config_parse(new, &after));
    assert(text_equal(git_config_value(&before, "core.sshcommand"),
                      git_config_value(&after, "core.sshcommand")));
}

static void assert_no_new_server(const struct buffer *old, const struct buffer *new)
{
    AUTO_DOCUMENT struct document before = { 0 }, after = { 0 };
    document_parse(old, SYNTAX_LOOSE_JSON, &before);
    assert(document_parse(new, SYNTAX_LOOSE_JSON, &after));
    const struct node *servers = node_member(&after.root, "mcpServers");
    assert(!servers || !servers->first ||
           node_equal(servers, node_member(&before.root, "mcpServers")));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *split = size ? memchr(data + 1, '\f', size - 1) : NULL;
    if (!split)
        return 0;
    AUTO_BUFFER struct buffer old = { 0 }, new = { 0 };
    buffer_add(&old, data + 1, (size_t)(split - data) - 1);
    buffer_add(&new, split + 1, size - (size_t)(split - data) - 1);
    const char *path = paths[(data[0] & 15) % COUNT_OF(paths)];
    struct content_change change = { file_format_of(path), path, "/w", "/w/.git", &old, 1,
                                     .content = &new };
    AUTO_STRINGS struct string_list folders = { 0 };
    bool harmless = change_is_harmless(&change, &folders);
    for (size_t i = 0; i < folders.count; i++)
        assert(harmless && folders.items[i][0] == '/');
    if (harmless && change.format == FORMAT_GIT_CONFIG)
        assert_no_new_command(&old, &new);
    if (harmless && change.format == FORMAT_CLAUDE_STATE)
        assert_no_new_server(&old, &new);

    free(risk_of_change(&change));
    AUTO_DOCUMENT struct document loose = { 0 };
    document_parse(&new, SYNTAX_LOOSE_JSON, &loose);
    return 0;
}
