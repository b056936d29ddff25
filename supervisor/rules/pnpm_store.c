#include "supervisor/rules/pnpm_store.h"

#include "policies/parse/tokens.h"
#include "policies/settings.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/toolchains.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { MAX_SETTINGS = 1 << 20 };

static bool has_entry(const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    return access(path, F_OK) == 0;
}

/* The last value of a top-level key in an INI or YAML file, or NULL. The caller frees it. */
static char *read_setting(const char *folder, const char *name, const char *key)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    AUTO_BUFFER struct buffer text = { 0 };
    if (fd < 0 || io_read_all(fd, MAX_SETTINGS, &text) < 0)
        return NULL;
    if (text_starts(buffer_text(&text), "\xef\xbb\xbf"))
        buffer_drop(&text, 3);
    char *found = NULL;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\r\n"));) {
        char *value = text_starts(line, key) ? line + strlen(key) : NULL;
        if (!value || !*value || !strchr(" \t=:", *value))
            continue;
        found = value + strspn(value, " \t=:\"'");
        char *end = found + strcspn(found, "\"'#");
        while (end > found && strchr(" \t", end[-1]))
            end--;
        *end = 0;
    }
    return found && *found ? string_copy(found) : NULL;
}

static char *user_folder(const char *home, const char *variable, const char *in_home)
{
    const char *value = getenv(variable);
    return value && *value == '/' ? string_copy(value) : path_join(home, in_home);
}

/* As the user wrote it, or NULL. */
static char *configured_store(const char *home)
{
    static const char *const variables[] = { PNPM_STORE_VARIABLE, "PNPM_CONFIG_STORE_DIR",
                                             "npm_config_store_dir", "NPM_CONFIG_STORE_DIR" };
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value && *value)
            return string_copy(value);
    }
    AUTO_FREE char *config = user_folder(home, "XDG_CONFIG_HOME", ".config");
    return read_setting(config, "pnpm/config.yaml", "storeDir")
               ?: read_setting(config, "pnpm/rc", "store-dir")
                      ?: read_setting(home, ".npmrc", "store-dir");
}

/* Of the path, or of the nearest folder above it that exists. */
static uint64_t mount_of(const char *path)
{
    struct statx info = { 0 };
    AUTO_FREE char *folder = string_copy(path);
    while (statx(AT_FDCWD, *folder ? folder : "/", 0, STATX_MNT_ID, &info) < 0 && *folder)
        *strrchr(folder, '/') = 0;
    return info.stx_mnt_id;
}

/* pnpm makes hard links from its store. For a project on another mount than its home, it uses the
 * highest folder of that mount that the user can write. */
static char *store_on_mount(const char *workspace)
{
    uint64_t mount = mount_of(workspace);
    for (const char *end = workspace; (end = strchr(end, '/')); end++) {
        AUTO_FREE char *folder = memory_copy(workspace, (size_t)(end - workspace) ?: 1);
        if (mount_of(folder) == mount && access(folder, W_OK) == 0)
            return path_join(folder, ".pnpm-store");
    }
    bool in_modules = has_entry(workspace, "node_modules/.pnpm-store");
    return path_join(workspace, in_modules ? "node_modules/.pnpm-store" : ".pnpm-store");
}

/* Where pnpm would put this project's store outside. It does not resolve symlinks. */
static char *find_store(const struct policy_env *info)
{
    AUTO_FREE char *home = user_folder(info->home, "HOME", "");
    AUTO_FREE char *configured = configured_store(home);
    if (configured && text_starts(configured, "~/"))
        return path_clean(home, configured + strlen("~/"));
    if (configured && text_starts(configured, "${HOME}/"))
        return path_clean(home, configured + strlen("${HOME}/"));
    if (configured && !strstr(configured, "${"))
        return path_clean(info->workspace, configured);
    AUTO_FREE char *data = user_folder(home, "XDG_DATA_HOME", ".local/share");
    AUTO_FREE char *pnpm_home = user_folder(data, "PNPM_HOME", "pnpm");
    return mount_of(pnpm_home) == mount_of(info->workspace) ? path_clean(pnpm_home, "store")
                                                            : store_on_mount(info->workspace);
}

/* A mount point has to exist, and none is made in the home of someone who has no use for it. */
static bool uses_pnpm(const char *workspace, const char *store)
{
    if (access(store, F_OK) == 0 || has_entry(workspace, "pnpm-lock.yaml"))
        return true;
    AUTO_FREE char *program = has_entry(workspace, "package.json") ? toolchains_find("pnpm") : NULL;
    return program;
}

static void add_line(struct lines *lines, const char *start, const char *word, const char *end)
{
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_text(&text, start);
    token_quote(&text, word);
    buffer_add_text(&text, end);
    lines_add(lines,
              &(struct line){
                  .text = text.data, .origin = "pnpm", .layer = LAYER_BASE, .shipped = true });
}

void pnpm_store_add(const struct policy_env *info, struct lines *lines)
{
    AUTO_FREE char *store = find_store(info);
    AUTO_FREE char *real = io_real_path(store);
    bool is_projects =
        path_within(store, info->workspace) && !path_within(info->home, info->workspace);
    bool can_hide = !path_within(info->home, real) && !path_within(info->workspace, real);
    bool hidden = !is_projects && can_hide && uses_pnpm(info->workspace, store);
    if (hidden)
        add_line(lines, "private ", store, " " PNPM_STORE_VARIABLE);

    /* Unless it is told the path, pnpm tries to make files in each folder above the project. */
    AUTO_FREE char *chosen = read_setting(info->workspace, "pnpm-workspace.yaml", "storeDir");
    AUTO_FREE char *cached = path_join(info->home, ".cache/pnpm/store");
    AUTO_FREE char *variable =
        string_format(PNPM_STORE_VARIABLE "=%s", hidden || is_projects ? store : cached);
    if (!chosen)
        add_line(lines, "env ", variable, "");
}

const char *pnpm_store_of(const struct policy *policy)
{
    const struct settings *settings = policy_settings(policy);
    for (size_t i = 0; i < settings->private_count; i++)
        if (text_equal(settings->privates[i].variable, PNPM_STORE_VARIABLE))
            return settings->privates[i].path;
    return NULL;
}
