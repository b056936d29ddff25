/* setup_tools.c - rules for tools' own files, which are found by name. */
#include "supervisor/rules/setup_internal.h"

#include "policies/content/plain_values.h"
#include "policies/settings.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <ctype.h>

/* Tools look for these in each folder above the project, up to home. */
#define SETTINGS_IN_PARENTS                                                                        \
    ".prettierrc* .prettierignore prettier.config.* .eslintrc* .eslintignore eslint.config.* "     \
    "biome.json* .stylelintrc* .markdownlint* .browserslistrc .babelrc* tsconfig.json "            \
    "pnpm-workspace.yaml .nvmrc .node-version .ruby-version ruff.toml .ruff.toml .flake8 "         \
    ".pylintrc .isort.cfg .mypy.ini mypy.ini setup.cfg tox.ini pytest.ini rustfmt.toml "           \
    ".rustfmt.toml clippy.toml .clippy.toml .golangci.* .clang-format .clang-tidy .shellcheckrc "  \
    ".yamllint* .rubocop.yml .fdignore"

static const char *const settings_in_home[] = {
    ".ripgreprc",
    ".curlrc",
    ".wgetrc",
    ".gemrc",
    ".dircolors",
    ".config/black",
    ".config/fd/ignore",
    ".config/husky/init.sh",
    ".config/mise/config.toml",
    ".config/mypy/config",
    ".config/ruff/ruff.toml",
    ".config/ruff/pyproject.toml",
    ".config/rustfmt/rustfmt.toml",
    ".config/shellcheckrc",
    ".config/yamllint/config",
};

/* Others may write in a folder above the workspace, so only home's symlinks are followed. */
static void allow_settings_in(struct setup *setup, const struct policy *policy, const char *folder)
{
    enum { MAX_ENTRIES = 1000 };
    bool is_home = text_equal(folder, setup->place.home);
    AUTO_DIR DIR *listing = opendir(folder);
    const struct dirent *entry;
    for (int i = 0; listing && i < MAX_ENTRIES && (entry = readdir(listing)); i++) {
        bool may_be_file = entry->d_type == DT_REG || (is_home && entry->d_type != DT_DIR);
        if (!may_be_file || !value_is_one_of(entry->d_name, SETTINGS_IN_PARENTS))
            continue;
        AUTO_FREE char *path = path_join(folder, entry->d_name);
        setup_allow_read(setup, policy, NULL, path, GRANT_SETTINGS);
    }
}

/* ~/.cache is private, so each browser is shown within it, and one that the run installs stays the
 * project's. The folder also has profiles with cookies, which have no such marker. */
static void allow_browsers(struct setup *setup)
{
    const char *moved = getenv("XDG_CACHE_HOME");
    AUTO_FREE char *cache =
        moved && *moved == '/' ? string_copy(moved) : path_join(setup->place.home, ".cache");
    const char *named = getenv("PLAYWRIGHT_BROWSERS_PATH");
    AUTO_FREE char *path =
        named && *named == '/' ? string_copy(named) : path_join(cache, "ms-playwright");
    AUTO_FREE char *folder = realpath(path, NULL);
    AUTO_DIR DIR *listing =
        folder && !path_within(path, setup->place.workspace) ? opendir(folder) : NULL;
    const struct line like = { .origin = "Playwright", .yields = true };
    bool found = false;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        AUTO_FREE char *browser = path_join(folder, entry->d_name);
        AUTO_FREE char *marker = path_join(browser, "INSTALLATION_COMPLETE");
        if (entry->d_type != DT_DIR || *entry->d_name == '.' || access(marker, F_OK) < 0)
            continue;
        setup_add_line(setup, &like, "allow read ", browser, "");
        setup_add_line(setup, &like, "decline write ", browser, "");
        found = true;
    }
    if (!found)
        return;

    /* Flat isolation moves each variable that starts with a private folder's path. After "/.", this
     * one stays on the host's. Playwright would try to remove the browsers that it does not need.
     */
    AUTO_FREE char *variable = string_format("PLAYWRIGHT_BROWSERS_PATH=/.%s", folder);
    setup_add_line(setup, &like, "env PLAYWRIGHT_SKIP_BROWSER_GC=1 ", variable, "");
}

struct project_folders {
    const char *agent;
    const char *folder;    /* for policy_agent_folder; they are in its `projects` */
    int max_name;          /* a longer name is cut short, and gets a hash */
    const char *worktrees; /* what the names of the agent's own worktrees add */
};

/* These agents name a folder for a path, with a dash for each UTF-16 unit that is no ASCII letter
 * or digit. */
static const struct project_folders project_folders[] = {
    { "claude", "CLAUDE_DIR", 200, "--claude-worktrees-*" },
    { "qwen", "QWEN_DIR", NAME_MAX, "--qwen-worktrees-*" },
};

static void allow_project_folder(struct setup *setup, const struct project_folders *naming,
                                 const char *projects, const char *path)
{
    AUTO_BUFFER struct buffer name = { 0 };
    for (uint32_t character; *path;) {
        path += text_decode(path, strnlen(path, 4), &character);
        bool is_kept = character < 0x80 && isalnum((int)character);
        buffer_add_byte(&name, is_kept ? (char)character : '-');
        if (character > 0xffff)
            buffer_add_byte(&name, '-');
    }
    AUTO_FREE char *folder = string_format("%s/%.*s", projects, naming->max_name, name.data);
    const struct line like = { .origin = naming->agent };
    bool is_cut = name.length > (size_t)naming->max_name;
    const char *const endings[] = { is_cut ? "-*" : "", is_cut ? "-*/memory" : "/memory",
                                    naming->worktrees };
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        AUTO_FREE char *for_agent = string_format("%s --by agent", endings[i]);
        setup_add_line(setup, &like, "allow read ", folder, endings[i]);
        setup_add_line(setup, &like, "allow write ", folder, for_agent);
    }
}

static void allow_project_folders(struct setup *setup, const struct project_folders *naming)
{
    const struct setup_place *place = &setup->place;
    const struct policy_env env = { place->home, place->workspace, .environment = environ };
    AUTO_FREE char *folder = policy_agent_folder(&env, naming->folder);
    AUTO_FREE char *projects = path_join(folder, "projects");
    allow_project_folder(setup, naming, projects, place->cwd);
    allow_project_folder(setup, naming, projects, place->workspace);
    allow_project_folder(setup, naming, projects, place->root);
}

void setup_allow_tools(struct setup *setup, const struct policy *policy)
{
    const struct setup_place *place = &setup->place;
    AUTO_FREE char *folder = string_copy(place->workspace);
    for (*strrchr(folder, '/') = 0; *folder; *strrchr(folder, '/') = 0)
        if (path_within(folder, place->home) || !path_within(place->home, folder))
            allow_settings_in(setup, policy, folder);
    if (!path_within(place->workspace, place->home))
        allow_settings_in(setup, policy, place->home);
    for (size_t i = 0; i < COUNT_OF(settings_in_home); i++) {
        AUTO_FREE char *path = path_join(place->home, settings_in_home[i]);
        if (access(path, F_OK) == 0)
            setup_allow_read(setup, policy, NULL, path, GRANT_SETTINGS);
    }
    allow_browsers(setup);
    for (size_t i = 0; i < COUNT_OF(project_folders); i++)
        if (settings_have_agent(policy_settings(policy), project_folders[i].agent))
            allow_project_folders(setup, &project_folders[i]);
}
