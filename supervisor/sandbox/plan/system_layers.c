#include "supervisor/sandbox/plan/system_layers.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/sandbox/plan/system_plan.h"
#include "supervisor/system/accounts.h"
#include "supervisor/system/tree_files.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sys/stat.h>

/* Each is written only where the base has the folder that the program keeps. */
static const struct {
    const char *folder;
    const char *path;
    mode_t mode;
    const char *text;
} package_settings[] = {
    /* apt would check that it has become another user, which the kernel never lets it. */
    { "/etc/apt", "/etc/apt/apt.conf.d/00gatehouse", 0644, "APT::Sandbox::User \"root\";\n" },
    /* No init runs in a system, so a package's script is not to start its service. */
    { "/var/lib/dpkg", "/usr/sbin/policy-rc.d", 0755, "#!/bin/sh\nexit 101\n" },
    { "/var/cache/debconf", "/var/cache/debconf/passwords.dat", 0600, "" },
    /* Only root may read the host's. This is what the package ships. */
    { "/etc/ssl/certs/java", "/etc/default/cacerts", 0600, "cacerts_updates=yes\n" },
};

static int add_mount_point(const char *top, const char *path)
{
    struct stat info;
    bool is_file = stat(path, &info) == 0 && !S_ISDIR(info.st_mode);
    return is_file ? tree_files_write(top, path, "", 0) : tree_files_make_folder(top, path);
}

static int write_top(const struct plan *plan, const char *home)
{
    const struct system_plan *system = plan->system;
    const char *top = system->layers.items[0];
    int result = tree_files_make_folder(top, SYSTEM_RUN_FOLDER);
    for (size_t i = 0; result == 0 && i < system->kept.count; i++)
        if (!path_within(system->kept.items[i], SYSTEM_RUN_FOLDER))
            result = add_mount_point(top, system->kept.items[i]);
    for (size_t i = 0; result == 0 && i < system->trees.count; i++)
        result = tree_files_make_folder(top, system->trees.items[i]);
    AUTO_FREE char *sudo = path_join(plan->folder, "bin/sudo");
    if (result == 0 && plan->has_sudo && plan_in_system(plan, "/usr/bin/sudo"))
        result = tree_files_symlink(top, "/usr/bin/sudo", sudo);
    /* An image lacks the host's symlinks on the way to home. */
    const char *written = getenv("HOME");
    AUTO_FREE char *link = written && *written == '/' ? path_clean("/", written) : NULL;
    if (result == 0 && system->image && link && plan_in_system(plan, link))
        result = tree_files_symlink(top, link, home);
    return result;
}

static int copy_root_symlinks(const char *defaults)
{
    AUTO_DIR DIR *root = opendir("/");
    int result = root ? 0 : -errno;
    for (const struct dirent *entry; root && result == 0 && (entry = readdir(root));) {
        char text[PATH_MAX] = "";
        AUTO_FREE char *path = path_join("/", entry->d_name);
        if (readlink(path, text, sizeof text - 1) > 0)
            result = tree_files_symlink(defaults, path, text);
    }
    return result;
}

/* Python looks for the user's packages in one place only, which is now in the system. */
static int link_users_python_packages(const char *defaults, const char *home)
{
    AUTO_FREE char *local = path_join(home, ".local");
    AUTO_FREE char *pattern = path_join(local, "lib/python*/site-packages");
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        return 0;
    int result = 0;
    for (size_t i = 0; result == 0 && i < found.gl_pathc; i++) {
        const char *folder = found.gl_pathv[i];
        AUTO_FREE char *path =
            string_format(SYSTEM_USER_PREFIX "%s/home.pth", folder + strlen(local));
        AUTO_FREE char *text = string_format(
            "import os, site; site.addsitedir(os.path.expanduser('~%s'))\n", folder + strlen(home));
        if (path_within(folder, local) && !strpbrk(folder + strlen(home), "'\\\n"))
            result = tree_files_write(defaults, path, text, 0644);
    }
    globfree(&found);
    return result;
}

static int write_defaults(const struct plan *plan, const char *home)
{
    const struct system_plan *system = plan->system;
    const char *defaults = system->layers.items[system->layers.count - 1];
    const char *base = system->image ?: "/";
    int result = tree_files_make_folder(defaults, "/etc") ?: tree_files_make_folder(defaults, "/root")
                     ?: system->image ? accounts_add_user(base, defaults, home)
                                      : accounts_replace_shadow(defaults)
                                            ?: copy_root_symlinks(defaults)
                                            ?: link_users_python_packages(defaults, home);
    for (size_t i = 0; result == 0 && i < COUNT_OF(package_settings); i++) {
        AUTO_FREE char *parent = path_parent(package_settings[i].path);
        if (tree_files_has_folder(base, package_settings[i].folder) &&
            tree_files_has_folder(base, parent))
            result = tree_files_write(defaults, package_settings[i].path, package_settings[i].text,
                                      package_settings[i].mode);
    }
    /* The broker serves their content, but programs look whether they exist. */
    for (size_t i = 0; result == 0 && i < plan->replacement_count; i++) {
        const struct replacement *file = &plan->replacements[i];
        AUTO_FREE char *parent = path_parent(file->path);
        if (text_equal(parent, "/etc") && plan_in_system(plan, file->path))
            result = tree_files_write(defaults, file->path, file->content, 0644);
    }
    return result;
}

int system_layers_write(const struct plan *plan, const char *home, struct error *error)
{
    int result = write_top(plan, home) ?: write_defaults(plan, home);
    return result < 0
               ? error_errno(error, result, "cannot prepare the system in %s", plan->system->work)
               : 0;
}
