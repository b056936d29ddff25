/* obeyed_files.c - who acts on each well-known guarded file, and when. */
#include "policies/risk/risk.h"

#include "share/base/memory.h"

#include <fnmatch.h>
#include <string.h>

#define RUNS(when) "run this outside the sandbox, " when
#define OBEYS(when) "obey this outside the sandbox, " when ", and it can name programs to run"
#define LATER_SESSIONS "in later sessions, also those outside the sandbox"
#define AGENT_SETTINGS "obey this " LATER_SESSIONS ", and it can name programs to run"
#define AGENT_GUIDANCE "follow this " LATER_SESSIONS

/* If several rows match a file or folder, the first one counts. */
static const struct obeyed_file files[] = {
    { ".gatehouse.policy", "gatehouse", "offer these rules for this project's later runs" },
    { ".claude/hooks", "Claude Code", "run this " LATER_SESSIONS },
    { ".claude/commands .claude/agents .claude/skills .claude/CLAUDE.md", "Claude Code",
      AGENT_GUIDANCE },
    { ".claude .claude.json .mcp.json", "Claude Code", AGENT_SETTINGS },
    { ".codex/hooks", "Codex", "run this " LATER_SESSIONS },
    { ".codex/agents .codex/skills .codex/AGENTS.md .agents", "Codex", AGENT_GUIDANCE },
    { ".codex", "Codex", AGENT_SETTINGS },
    { ".gemini/hooks", "Gemini CLI", "run this " LATER_SESSIONS },
    { ".gemini/commands .gemini/agents .gemini/skills .gemini/GEMINI.md", "Gemini CLI",
      AGENT_GUIDANCE },
    { ".gemini", "Gemini CLI", AGENT_SETTINGS },
    { ".opencode opencode.json opencode.jsonc tui.json .config/opencode", "opencode",
      AGENT_SETTINGS },
    { ".github/hooks .github/extensions", "Copilot CLI", "run this " LATER_SESSIONS },
    { ".github/agents .github/skills", "Copilot CLI", AGENT_GUIDANCE },
    { ".copilot .github/copilot .github/mcp.json .github/lsp.json", "Copilot CLI", AGENT_SETTINGS },
    { ".qwen", "Qwen Code", AGENT_SETTINGS },
    { ".amp .config/amp", "Amp", AGENT_SETTINGS },
    { ".cursor", "Cursor", AGENT_SETTINGS },
    { "pre-commit prepare-commit-msg commit-msg post-commit", "git", RUNS("at every commit") },
    { "pre-push", "git", RUNS("at every push") },
    { "post-checkout", "git", RUNS("at every checkout") },
    { "post-merge pre-merge-commit", "git", RUNS("at every merge or pull") },
    { ".git/hooks modules/*/hooks .husky .githooks .git-hooks .lefthook .lefthook-local "
      ".config/husky",
      "git", "run hooks from here, outside the sandbox" },
    { ".pre-commit-config.yaml *lefthook* .overcommit.yml prek.toml hk*.pkl", "git's hooks",
      "run the commands in this file outside the sandbox, when you commit" },
    { "rebase-merge rebase-apply sequencer", "git",
      OBEYS("when you continue the rebase or cherry-pick") },
    { ".git/config modules/*/config config.worktree .gitconfig .config/git", "git",
      OBEYS("at every git command") },
    { ".git commondir", "git", "take its settings and hooks from here, outside the sandbox" },
    { "objects/info/alternates", "git",
      "take files from the repositories named here, also those that the run may not read" },
    { ".envrc* .direnv direnv", "direnv", RUNS("when you enter the folder") },
    { "mise*.toml .mise*.toml mise .mise .rtx.toml", "mise", OBEYS("when you enter the folder") },
    { ".autoenv*.zsh .rvmrc", "Your shell", RUNS("when you enter the folder") },
    { ".profile .bashrc .bash_* .zshenv .zprofile .zshrc .zlogin .zlogout .config/fish",
      "Your shell", RUNS("in every new terminal") },
    { ".vscode *.code-workspace", "VS Code", OBEYS("when you open the folder") },
    { ".devcontainer .devcontainer.json", "Your editor", OBEYS("when it starts the container") },
    { ".idea .zed .nvim.lua .nvimrc .exrc .lazy.lua .dir-locals*.el", "Your editor",
      OBEYS("when you open the folder") },
    { ".config/autostart .config/systemd", "Your session", RUNS("when you next log in") },
    { ".local/bin", "Your shell", RUNS("whenever a command has its name") },
    { ".ssh/authorized_keys*", "sshd", "let anyone with a key in this file log in as you" },
    { ".ssh/config", "ssh", OBEYS("at every connection") },
};

/* Whether the path's last components, as many as the name has, match it. */
static bool matches_end(const char *name, const char *path)
{
    const char *start = path + strlen(path);
    for (const char *at = name; at && start; at = strchr(at + 1, '/'))
        start = memrchr(path, '/', (size_t)(start - path));
    return start && fnmatch(name, start + 1, FNM_PATHNAME) == 0;
}

static const struct obeyed_file *find_named(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO_FREE char *names = string_copy(files[i].names);
        for (char *rest = names, *name; (name = strsep(&rest, " "));) {
            if (matches_end(name, path))
                return &files[i];
        }
    }
    return NULL;
}

/* The file's own name counts first, and then each folder above it. */
const struct obeyed_file *obeyed_file_find(const char *path)
{
    AUTO_FREE char *rest = string_copy(path);
    const struct obeyed_file *file = NULL;
    for (char *slash; !file && (slash = strrchr(rest, '/')); *slash = '\0')
        file = find_named(rest);
    return file;
}
