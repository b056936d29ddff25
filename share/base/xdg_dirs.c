#include "share/base/xdg_dirs.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"

#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

static const struct {
    const char *variable;
    const char *under_home;
} places[] = {
    [XDG_DIR_STATE] = { "XDG_STATE_HOME", ".local/state" },
    [XDG_DIR_CONFIG] = { "XDG_CONFIG_HOME", ".config" },
    [XDG_DIR_RUNTIME] = { "XDG_RUNTIME_DIR", NULL },
    [XDG_DIR_CACHE] = { "XDG_CACHE_HOME", ".cache" },
    [XDG_DIR_DATA] = { "XDG_DATA_HOME", ".local/share" },
};

char *xdg_home(void)
{
    const char *home = getenv("HOME");
    if (!home || home[0] != '/') {
        const struct passwd *user = getpwuid(getuid());
        home = user ? user->pw_dir : "/";
    }
    return io_real_path(home);
}

static char *default_path(enum xdg_dir place)
{
    if (place != XDG_DIR_RUNTIME) {
        AUTO_FREE char *home = xdg_home();
        return string_format("%s/%s/gatehouse", home, places[place].under_home);
    }
    AUTO_FREE char *login = string_format("/run/user/%u", getuid());
    if (access(login, W_OK) == 0)
        return path_join(login, "gatehouse");
    AUTO_FREE char *state = xdg_dir_path(XDG_DIR_STATE);
    return path_join(state, "sockets");
}

static char *chosen_path(enum xdg_dir place)
{
    const char *base = getenv(places[place].variable);
    return base && base[0] == '/' ? path_join(base, "gatehouse") : NULL;
}

char *xdg_dir_path(enum xdg_dir place)
{
    AUTO_FREE char *written = chosen_path(place) ?: default_path(place);
    return io_real_path(written);
}

int xdg_dir_make(enum xdg_dir place, char **path, struct error *error)
{
    AUTO_FREE char *folder = xdg_dir_path(place);
    const char *variable = places[place].variable;
    struct stat info = { 0 };
    int result = io_make_folders(folder, S_IRWXU);
    if (result == 0 && stat(folder, &info) < 0)
        result = -errno;
    if (result == 0 && !S_ISDIR(info.st_mode))
        result = -ENOTDIR;
    if (result < 0)
        return error_message(error, result,
                             "cannot make %s: %s; set %s to a folder that you can write", folder,
                             strerror(-result), variable);
    if (info.st_uid != geteuid())
        return error_message(error, EPERM,
                             "%s belongs to another user; set %s to a folder of your own", folder,
                             variable);
    if ((info.st_mode & (S_IRWXG | S_IRWXO)) && chmod(folder, info.st_mode & S_IRWXU) < 0)
        return error_errno(error, errno, "cannot make %s private", folder);
    *path = TAKE(folder);
    return 0;
}

static void add_once(struct string_list *folders, char *folder)
{
    if (string_list_contains(folders, folder))
        free(folder);
    else
        string_list_give(folders, folder);
}

/* Adds the path both resolved and as written, since replacing a symlink on the way would move the
 * folder. */
static void add_both_forms(struct string_list *folders, const char *path)
{
    add_once(folders, path_clean("/", path));
    add_once(folders, io_real_path(path));
}

void xdg_dir_add_forbidden(struct string_list *folders)
{
    for (enum xdg_dir place = XDG_DIR_STATE; place <= XDG_DIR_CACHE; place++) {
        AUTO_FREE char *chosen = chosen_path(place);
        AUTO_FREE char *usual = default_path(place);
        if (chosen)
            add_both_forms(folders, chosen);
        add_both_forms(folders, usual);
    }
}
