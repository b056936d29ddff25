/* scan_agents.c - the scripts that agents' settings name: hooks, MCP servers, status lines and
 * helpers. Every agent's are guarded in every run, since any of them may be started later. */
#include "supervisor/helpers/setup/setup_scan.h"

#include "policies/content/document.h"
#include "policies/content/plain_values.h"
#include "policies/parse/policy_builder.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <sys/stat.h>

#define SERVER_TABLES "mcpServers mcp_servers servers amp.mcpServers lspServers"

/* These print a credential, and may hold it. */
#define CREDENTIAL_KEYS                                                                            \
    "auth auth_refresh credential_export awsCredentialExport awsAuthRefresh gcpAuthRefresh"

static const struct agent_files {
    const char *agent;
    const char *folder; /* for policy_agent_folder */
    const char *user;   /* the paths below that folder; a last name may start with * */
    const char *system_folder;
    const char *system;
} agents[] = {
    { "claude", "CLAUDE_DIR", "settings.json settings.local.json", "/etc/claude-code",
      "managed-settings.json managed-mcp.json" },
    { "codex", "CODEX_DIR", "config.toml *.config.toml hooks.json", "/etc/codex",
      "config.toml managed_config.toml hooks.json" },
    { "gemini", "GEMINI_DIR", "settings.json", "/etc/gemini-cli", "settings.json" },
    { "qwen", "QWEN_DIR", "settings.json", "/etc/qwen-code", "settings.json" },
    { "copilot", "COPILOT_DIR", "settings.json mcp-config.json lsp-config.json hooks/*.json",
      "/etc/github-copilot", "managed-settings.json" },
    { "opencode", "OPENCODE_DIR", "config.json opencode.json opencode.jsonc tui.json",
      "/etc/opencode", "opencode.json opencode.jsonc" },
    { "amp", "AMP_DIR", "settings.json settings.jsonc", "/etc/ampcode", "managed-settings.json" },
};

#define PROJECT_FILES                                                                              \
    ".claude/settings.json .claude/settings.local.json .mcp.json .codex/config.toml "              \
    ".codex/hooks.json .gemini/settings.json .qwen/settings.json .amp/settings.json "              \
    ".amp/settings.jsonc opencode.json opencode.jsonc .opencode/opencode.json "                    \
    ".opencode/opencode.jsonc .github/copilot/settings.json .github/copilot/settings.local.json "  \
    ".github/mcp.json .github/lsp.json .github/hooks/*.json .cursor/mcp.json "                     \
    ".cursor/hooks.json .vscode/mcp.json"

struct settings_walk {
    struct setup_scan *setup;
    const struct setup_source *source;
    const char *cwd; /* where the agent is started */
    bool in_servers;
    bool gives_credential;
};

static void add_arguments(struct buffer *code, const struct node *list)
{
    for (const struct node *word = list ? list->first : NULL; word; word = word->next)
        if (node_string(word))
            scripts_add_argument(code, word->text);
}

/* A command is a line for a shell, a list of words, or a program with `args` beside it. */
static void add_command(const struct settings_walk *walk, const struct node *table,
                        const struct node *command)
{
    bool is_main = text_equal(command->key, "command");
    const struct node *arguments = is_main ? node_member(table, "args") : NULL;
    const char *cwd = is_main ? node_string(node_member(table, "cwd")) : NULL;
    AUTO_BUFFER struct buffer code = { 0 };
    if (cwd) {
        buffer_add_text(&code, "cd");
        scripts_add_argument(&code, cwd);
        buffer_add_byte(&code, ';');
    }
    if (command->type == NODE_ARRAY)
        add_arguments(&code, command);
    else if (node_string(command) && (arguments || (is_main && walk->in_servers)))
        scripts_add_argument(&code, command->text);
    else if (node_string(command))
        buffer_add_text(&code, command->text);
    add_arguments(&code, arguments);
    setup_add_command(walk->setup, walk->source, walk->cwd, buffer_text(&code),
                      walk->gives_credential ? GRANT_HELPER : GRANT_PACKAGE);
}

/* opencode's plugins are packages or paths, each alone or in a list with its options. A path starts
 * from the folder of the settings. */
static void add_plugins(const struct settings_walk *walk, const struct node *list)
{
    AUTO_FREE char *folder = path_parent(walk->source->path);
    for (const struct node *plugin = list->first; plugin; plugin = plugin->next) {
        const char *name = node_string(plugin) ?: node_string(plugin->first) ?: "";
        name += text_starts(name, "file://") ? strlen("file://") : 0;
        if (*name != '/' && *name != '.')
            continue;
        AUTO_FREE char *path = path_clean(folder, name);
        setup_guard(walk->setup, walk->source, path);
        setup_want_read(walk->setup, walk->source, path, GRANT_PACKAGE);
    }
}

static void walk_settings(const struct settings_walk *outer, const struct node *parent)
{
    for (const struct node *node = parent ? parent->first : NULL; node; node = node->next) {
        const char *key = node->key ?: "";
        struct settings_walk walk = *outer;
        bool is_helper = text_ends(key, "Helper") || value_is_one_of(key, CREDENTIAL_KEYS);
        walk.gives_credential |= is_helper && node->type != NODE_TABLE;
        bool is_command =
            is_helper || text_ends(key, "Command") || value_is_one_of(key, "command notify bash");
        if (text_equal(key, "plugin") && node->type == NODE_ARRAY)
            add_plugins(&walk, node);
        if (is_command && node->type != NODE_TABLE) {
            add_command(&walk, parent, node);
            continue;
        }
        walk.in_servers |= value_is_one_of(key, SERVER_TABLES);
        walk.gives_credential |= is_helper && !outer->in_servers;
        walk_settings(&walk, node);
    }
}

static void scan_settings(struct setup_scan *setup, const struct setup_source *like,
                          const char *cwd)
{
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_DOCUMENT struct document document = { 0 };
    struct settings_walk walk = { setup, setup_read(setup, like, &text), .cwd = cwd };
    if (!walk.source)
        return;
    /* It may be a symlink into a folder of dotfiles. */
    setup_want_read(setup, walk.source, like->path, GRANT_SETTINGS);
    document_parse(&text, text_ends(like->path, ".toml") ? SYNTAX_TOML : SYNTAX_LOOSE_JSON,
                   &document);
    walk_settings(&walk, &document.root);
    if (!like->in_project && !text_equal(cwd, setup->place->cwd)) {
        walk.cwd = setup->place->cwd;
        walk_settings(&walk, &document.root);
    }
}

static void find_matches(struct setup_scan *setup, const char *top, const char *name,
                         struct string_list *paths)
{
    AUTO_FREE char *path = path_join(top, name);
    const char *last = path_name(path);
    if (*last != '*') {
        string_list_add(paths, path);
        return;
    }
    AUTO_FREE char *folder = path_parent(path);
    AUTO_DIR DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (text_ends(entry->d_name, last + 1))
            string_list_give(paths, path_join(folder, entry->d_name));
    AUTO_FREE char *proposed = setup_proposed_in(setup, folder);
    if (proposed && text_ends(proposed, last + 1))
        string_list_add(paths, proposed);
}

/* With no agent they are the project's files, whose commands start in their own folder. */
static void scan_matches(struct setup_scan *setup, const char *agent, const char *folder,
                         const char *names)
{
    AUTO_FREE char *copy = string_copy(names);
    AUTO_STRINGS struct string_list paths = { 0 };
    for (char *rest = copy, *name; (name = strsep(&rest, " "));)
        find_matches(setup, folder, name, &paths);
    for (size_t i = 0; i < paths.count; i++)
        scan_settings(
            setup, &(struct setup_source){ paths.items[i], .agent = agent, .in_project = !agent },
            agent ? setup->place->workspace : folder);
}

/* Only the servers count. A run may write other keys of this file unasked, such as its caches. */
static void scan_claude_state(struct setup_scan *setup)
{
    const struct setup_place *place = setup->place;
    const char *moved = getenv("CLAUDE_CONFIG_DIR");
    AUTO_FREE char *path = path_join(moved ?: place->home, ".claude.json");
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_DOCUMENT struct document document = { 0 };
    struct settings_walk walk = {
        .setup = setup,
        .source = setup_read(setup, &(struct setup_source){ path, .agent = "claude" }, &text),
        .cwd = setup->place->cwd,
        .in_servers = true,
    };
    if (!walk.source ||
        (!strstr(buffer_text(&text), "\"command\"") && !strstr(buffer_text(&text), "Helper\"")))
        return;
    document_parse(&text, SYNTAX_LOOSE_JSON, &document);
    walk_settings(&walk, node_member(&document.root, "mcpServers"));

    const struct setup_source *own = walk.source;
    const struct setup_source other = { own->path, .in_project = true };
    const struct node *projects = node_member(&document.root, "projects");
    for (const struct node *entry = projects ? projects->first : NULL; entry; entry = entry->next) {
        if (!entry->key || *entry->key != '/')
            continue;
        bool is_root = text_equal(entry->key, place->root);
        walk.source = is_root || path_within(entry->key, place->workspace) ? own : &other;
        walk.cwd = is_root ? setup->place->cwd : entry->key;
        walk_settings(&walk, node_member(entry, "mcpServers"));
    }
}

/* Instructions, skills and the like are often symlinks into a repository of dotfiles. */
static void scan_links(struct setup_scan *setup, const struct agent_files *files,
                       const char *folder)
{
    static const char *const names[] = { "CLAUDE.md",    "AGENTS.md",
                                         "GEMINI.md",    "agents",
                                         "commands",     "extensions",
                                         "hooks",        "output-styles",
                                         "policies",     "prompts",
                                         "rules",        "skills",
                                         "QWEN.md",      "copilot-instructions.md",
                                         "instructions", "plugin",
                                         "plugins",      "agent",
                                         "command",      "tools" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = path_join(folder, names[i]);
        struct stat info;
        if (lstat(path, &info) < 0)
            continue;
        struct setup_source *source = arena_new(&setup->memory, sizeof *source);
        *source = (struct setup_source){ arena_text(&setup->memory, path), .agent = files->agent };
        setup_guard_links_in(setup, source, path);
        if (S_ISLNK(info.st_mode))
            setup_want_read(setup, source, path, GRANT_AS_IS);
    }
}

void setup_scan_agents(struct setup_scan *setup)
{
    const struct policy_env env = { setup->place->home, setup->place->workspace,
                                    .environment = environ };
    for (size_t i = 0; i < COUNT_OF(agents); i++) {
        AUTO_FREE char *folder = policy_agent_folder(&env, agents[i].folder);
        scan_matches(setup, agents[i].agent, folder, agents[i].user);
        scan_links(setup, &agents[i], folder);
        scan_matches(setup, agents[i].agent, agents[i].system_folder, agents[i].system);
    }
    scan_claude_state(setup);

    AUTO_FREE char *folder = string_copy(setup->place->cwd);
    for (; strlen(folder) > strlen(setup->place->workspace); *strrchr(folder, '/') = 0)
        scan_matches(setup, NULL, folder, PROJECT_FILES);
    scan_matches(setup, NULL, setup->place->workspace, PROJECT_FILES);
}
