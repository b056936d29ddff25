#include "supervisor/sandbox/plan/system_layers.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/sandbox/plan/system_plan.h"
#include "supervisor/system/accounts.h"
#include "supervisor/system/tree_files.h"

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
    /* Debian's /etc/profile sets PATH afresh, and Codex runs its commands in a login shell. */
    { "/etc/profile.d", "/etc/profile.d/gatehouse.sh", 0644,
      "case :$PATH: in\n"
      "*:" SYSTEM_USER_PREFIX "/bin:*) ;;\n"
      "*) PATH=" SYSTEM_USER_PREFIX "/bin:$PATH ;;\n"
      "esac\n" },
    { "/var/cache/debconf", "/var/cache/debconf/passwords.dat", 0600, "" },
    /* Only root may read the host's. This is what the package ships. */
    { "/etc/ssl/certs/java", "/etc/default/cacerts", 0600, "cacerts_updates=yes\n" },
};

static void plan_top(const struct plan *plan, const char *home, struct layer_files *top)
{
    const struct system_plan *system = plan->system;
    layer_files_add_folder(top, SYSTEM_RUN_FOLDER);
    for (size_t i = 0; i < system->kept.count; i++) {
        const char *path = system->kept.items[i];
        struct stat info;
        if (path_within(path, SYSTEM_RUN_FOLDER))
            continue;
        if (stat(path, &info) == 0 && !S_ISDIR(info.st_mode))
            layer_files_add(top, path, "", 0);
        else
            layer_files_add_folder(top, path);
    }
    for (size_t i = 0; i < system->trees.count; i++)
        layer_files_add_folder(top, system->trees.items[i]);
    AUTO_FREE char *sudo = path_join(plan->folder, "bin/sudo");
    if (plan->has_sudo && plan_in_system(plan, "/usr/bin/sudo"))
        layer_files_add_symlink(top, "/usr/bin/sudo", sudo);
    /* An image lacks the host's symlinks on the way to home. */
    const char *written = getenv("HOME");
    AUTO_FREE char *link = written && *written == '/' ? path_clean("/", written) : NULL;
    if (system->image && link && plan_in_system(plan, link))
        layer_files_add_symlink(top, link, home);
}

/* The host's top-level symlinks, and an empty folder for each one that is left to the system. */
static void copy_host_root(const struct plan *plan, struct layer_files *defaults)
{
    AUTO_DIR DIR *root = opendir("/");
    for (const struct dirent *entry; root && (entry = readdir(root));) {
        char text[PATH_MAX] = "";
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        AUTO_FREE char *path = path_join("/", entry->d_name);
        if (entry->d_type != DT_DIR && readlink(path, text, sizeof text - 1) > 0)
            layer_files_add_symlink(defaults, path, text);
        else if (plan_in_system(plan, path))
            layer_files_add_folder(defaults, path);
    }
}

/* Python looks for the user's packages in one place only, which is now in the system. */
static void link_users_python_packages(const char *home, struct layer_files *defaults)
{
    AUTO_FREE char *folder = path_join(home, ".local/lib");
    AUTO_DIR DIR *versions = opendir(folder);
    for (const struct dirent *entry; versions && (entry = readdir(versions));) {
        if (!text_starts(entry->d_name, "python") || strpbrk(entry->d_name, "'\\\n"))
            continue;
        AUTO_FREE char *packages = string_format("lib/%s/site-packages", entry->d_name);
        AUTO_FREE char *path = string_format(SYSTEM_USER_PREFIX "/%s/home.pth", packages);
        AUTO_FREE char *text = string_format(
            "import os, site; site.addsitedir(os.path.expanduser('~/.local/%s'))\n", packages);
        layer_files_add(defaults, path, text, 0644);
    }
}

static void plan_defaults(const struct plan *plan, const char *home, struct layer_files *defaults)
{
    const char *image = plan->system->image;
    const char *base = image ?: "/";
    if (image) {
        accounts_add_user(image, home, defaults);
    } else {
        accounts_replace_shadow(defaults);
        copy_host_root(plan, defaults);
        link_users_python_packages(home, defaults);
    }
    if (!layer_files_has(defaults, "/root"))
        layer_files_add_folder(defaults, "/root");
    for (size_t i = 0; i < COUNT_OF(package_settings); i++) {
        AUTO_FREE char *parent = path_parent(package_settings[i].path);
        if (tree_files_has_folder(base, package_settings[i].folder) &&
            tree_files_has_folder(base, parent))
            layer_files_add(defaults, package_settings[i].path, package_settings[i].text,
                            package_settings[i].mode);
    }
    /* The broker serves their content, but programs look whether they exist. */
    for (size_t i = 0; i < plan->replacement_count; i++) {
        const struct replacement *file = &plan->replacements[i];
        AUTO_FREE char *parent = path_parent(file->path);
        if (text_equal(parent, "/etc") && plan_in_system(plan, file->path))
            layer_files_add(defaults, file->path, file->content, 0644);
    }
}

void system_layers_plan(struct plan *plan, const char *home)
{
    plan_top(plan, home, &plan->system->top);
    plan_defaults(plan, home, &plan->system->defaults);
}
