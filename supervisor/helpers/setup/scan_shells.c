/* scan_shells.c - what shells source as they start, and what symlinks of guarded names lead to. */
#include "supervisor/helpers/setup/setup_scan.h"

#include "policies/content/plain_values.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fnmatch.h>
#include <glob.h>
#include <sys/stat.h>

/* A larger sourced file is a tool's own, such as nvm.sh, and is not searched for more. */
enum { MAX_SEARCHED_SCRIPT = 32 << 10 };

static const char *const start_up_files[] = {
    ".profile",     ".bash_profile", ".bash_login", ".bashrc", ".bash_aliases",
    ".bash_logout", ".zshenv",       ".zprofile",   ".zshrc",  ".zlogin",
};

/* base guards these by name, which does not cover what a symlink of that name leads to. */
static const char *const guarded_files[] = {
    ".envrc",     ".pre-commit-config.yaml", "lefthook.yml",       ".lefthook.yml", "mise.toml",
    ".mise.toml", ".vscode/settings.json",   ".vscode/tasks.json",
};
static const char *const guarded_folders[] = { ".husky", ".githooks", ".claude/hooks" };

struct shell_scan {
    struct setup_scan *setup;
    const struct setup_source *source; /* that is being searched */
    bool only_guards;                  /* what is sourced does not become readable */
};

static void search_script(struct script_search *search, const char *path)
{
    struct shell_scan *scan = search->data;
    const struct setup_source *outer = scan->source;
    AUTO_BUFFER struct buffer text = { 0 };
    scan->source =
        setup_read(scan->setup, &(struct setup_source){ path, .named_by = outer }, &text);
    if (scan->source && (!outer || text.length <= MAX_SEARCHED_SCRIPT))
        scripts_find(search, buffer_text(&text));
    scan->source = outer;
}

/* With a pattern such as *.sh in a folder of start-up files, a new file there would be sourced. */
static void guard_future_files(struct script_search *search, const char *pattern)
{
    struct shell_scan *scan = search->data;
    AUTO_FREE char *parent = path_parent(pattern);
    AUTO_FREE char *folder = script_pattern_path(parent);
    if (!folder || !strchr(path_name(pattern), '*') ||
        !value_is_made_of(path_name(pattern), "*._-"))
        return;
    setup_guard_matches(scan->setup, scan->source, folder, path_name(pattern));
    AUTO_FREE char *proposed = setup_proposed_in(scan->setup, folder);
    if (proposed && fnmatch(path_name(pattern), path_name(proposed), FNM_PERIOD) == 0)
        search_script(search, proposed);
}

static void add_sourced(struct script_search *search, const char *pattern, enum script_use use)
{
    struct shell_scan *scan = search->data;
    glob_t found;
    if (use != SCRIPT_SOURCED || glob(pattern, GLOB_BRACE | GLOB_NOCHECK, NULL, &found) != 0)
        return;
    guard_future_files(search, pattern);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        /* If nothing matched, the result is the pattern. */
        AUTO_FREE char *path = access(found.gl_pathv[i], F_OK) == 0
                                   ? string_copy(found.gl_pathv[i])
                                   : script_pattern_path(found.gl_pathv[i]);
        struct stat info;
        if (!path || *path != '/' || (stat(path, &info) == 0 && !S_ISREG(info.st_mode)))
            continue;
        setup_guard(scan->setup, scan->source, path);
        if (!scan->only_guards)
            setup_want_read(scan->setup, scan->source, path, GRANT_START_UP);
        search_script(search, path);
    }
    globfree(&found);
}

/* fish's `source` lines are close enough to a POSIX shell's. No agent starts fish for its commands,
 * so a run need not read any of this. */
static void scan_fish(struct setup_scan *setup)
{
    struct script_search search = { .home = setup->place->home,
                                    .environment = environ,
                                    .found = add_sourced,
                                    .data = &(struct shell_scan){ setup, .only_guards = true } };
    AUTO_FREE char *config = path_join(setup->place->home, ".config/fish/config.fish");
    AUTO_FREE char *snippets = path_join(setup->place->home, ".config/fish/conf.d");
    AUTO_FREE char *functions = path_join(setup->place->home, ".config/fish/functions");
    search_script(&search, config);
    setup_guard_links_in(setup, NULL, functions);
    setup_guard_links_in(setup, NULL, snippets);
    AUTO_DIR DIR *listing = opendir(snippets);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        AUTO_FREE char *path = path_join(snippets, entry->d_name);
        if (text_ends(path, ".fish"))
            search_script(&search, path);
    }
}

void setup_scan_shells(struct setup_scan *setup)
{
    const struct setup_place *place = setup->place;
    struct script_search search = { .home = place->home,
                                    .environment = environ,
                                    .found = add_sourced,
                                    .data = &(struct shell_scan){ .setup = setup } };
    const char *zsh_folder = getenv("ZDOTDIR");
    for (size_t i = 0; i < COUNT_OF(start_up_files); i++) {
        AUTO_FREE char *path = path_join(place->home, start_up_files[i]);
        search_script(&search, path);
        if (!zsh_folder || *zsh_folder != '/' || !text_starts(start_up_files[i], ".z"))
            continue;
        AUTO_FREE char *moved = path_join(zsh_folder, start_up_files[i]);
        setup_guard(setup, &(struct setup_source){ .path = "ZDOTDIR" }, moved);
        setup_want_read(setup, NULL, moved, GRANT_START_UP);
        search_script(&search, moved);
    }
    scan_fish(setup);
    for (size_t i = 0; i < COUNT_OF(guarded_files); i++) {
        AUTO_FREE char *path = path_join(place->workspace, guarded_files[i]);
        setup_guard_link(setup, path);
    }
    for (size_t i = 0; i < COUNT_OF(guarded_folders); i++) {
        AUTO_FREE char *path = path_join(place->workspace, guarded_folders[i]);
        setup_guard_links_in(setup, NULL, path);
    }
}
