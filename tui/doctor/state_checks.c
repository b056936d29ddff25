#include "tui/doctor/state_checks.h"

#include "share/base/memory.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/rules/rulebook.h"
#include "tui/doctor/temp_home.h"

#include <linux/magic.h>
#include <sys/vfs.h>

static const char *network_filesystem(const char *path)
{
    static const struct {
        unsigned long magic;
        const char *name;
    } kinds[] = {
        { NFS_SUPER_MAGIC, "NFS" },   { CIFS_SUPER_MAGIC, "SMB" },  { SMB2_SUPER_MAGIC, "SMB" },
        { V9FS_MAGIC, "9p" },         { CEPH_SUPER_MAGIC, "Ceph" }, { AFS_FS_MAGIC, "AFS" },
        { FUSE_SUPER_MAGIC, "FUSE" },
    };
    struct statfs facts;
    if (statfs(path, &facts) < 0)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if ((unsigned long)facts.f_type == kinds[i].magic)
            return kinds[i].name;
    return NULL;
}

/* Returns the database, or NULL. */
static struct audit *check_state(struct findings *findings)
{
    static const char mend[] = "Set XDG_STATE_HOME to a folder of your own on a local disk.";
    AUTO_FREE char *path = xdg_dir_path(XDG_DIR_STATE);
    struct audit *audit = NULL;
    struct error error;
    if (audit_open(&audit, &error) < 0 || audit_check_writable(audit, &error) < 0) {
        findings_add(findings, "state", HEALTH_FAILED, error.message, mend);
        return audit;
    }
    const char *kind = network_filesystem(path);
    AUTO_FREE char *detail =
        kind ? string_format("%s is on %s, where SQLite's locks may not hold", path, kind)
             : string_copy(path);
    findings_add(findings, "state", kind ? HEALTH_LIMITED : HEALTH_OK, detail, kind ? mend : NULL);
    return audit;
}

static void check_sockets(struct findings *findings)
{
    AUTO_FREE char *path = NULL;
    struct error error;
    if (xdg_dir_make(XDG_DIR_RUNTIME, &path, &error) < 0)
        findings_add(findings, "sockets", HEALTH_FAILED, error.message,
                     "Set XDG_RUNTIME_DIR to a folder of your own, or unset it.");
    else
        findings_add(findings, "sockets", HEALTH_OK, path, NULL);
}

/* Where a run could not start for want of a workspace, the rules are read for spare instead. */
static void check_rules(struct findings *findings, struct audit *audit, const char *spare)
{
    AUTO(project_release) struct project project = { 0 };
    AUTO_STRINGS struct string_list warnings = { 0 };
    const struct rule_sources sources = { .project = &project };
    struct rulebook *book = NULL;
    struct error error;
    if ((project_find(NULL, &project, &error) < 0 && project_find(spare, &project, &error) < 0) ||
        rulebook_open(&sources, audit, &book, &warnings, &error) < 0) {
        findings_add(findings, "rules", HEALTH_FAILED, error.message, NULL);
        return;
    }
    rulebook_close(book);
    for (size_t i = 0; i < warnings.count; i++)
        findings_add(findings, "rules", HEALTH_LIMITED, warnings.items[i], NULL);
    if (!warnings.count)
        findings_add(findings, "rules", HEALTH_OK, "all that apply here can be read", NULL);
}

static int leave_home(const char *folder, struct error *error)
{
    static const char *const variables[] = { "HOME",
                                             "XDG_STATE_HOME",
                                             "XDG_CONFIG_HOME",
                                             "XDG_CACHE_HOME",
                                             "XDG_DATA_HOME",
                                             "XDG_RUNTIME_DIR",
                                             "PWD" };
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        int result = scratch_stand_in(folder, variables[i], variables[i], error);
        if (result < 0)
            return result;
    }
    const char *project = getenv("PWD");
    return project && chdir(project) == 0 ? 0
                                          : error_errno(error, errno, "cannot enter %s", folder);
}

/* The command writes in its project, and must be refused a file in its home. */
static bool try_run(enum isolation isolation, const char *option, struct buffer *output)
{
    AUTO_FREE char *program = scratch_own_program();
    const char *const argv[] = {
        program,
        "run",
        "--on-ask=deny",
        "--workspace=.",
        option,
        "--isolation",
        isolation == ISOLATION_FLAT ? "flat" : "namespaces",
        "--",
        "/bin/sh",
        "-c",
        "echo >inside && ! echo >\"$HOME/outside\"",
        NULL,
    };
    struct error error;
    int status = scratch_run(argv, output, &error);
    if (status < 0)
        buffer_add_text(output, error.message);
    else if (status && !output->length)
        buffer_add_format(output, "a trial run exited with %d", status);
    return status == 0;
}

static void check_runs(struct findings *findings, enum isolation isolation)
{
    AUTO_BUFFER struct buffer output = { 0 };
    if (!try_run(isolation, "--reads=traced", &output)) {
        findings_add(findings, "run", HEALTH_FAILED, output.data, NULL);
        return;
    }
    findings_add(findings, "run", HEALTH_OK, "a trial run wrote in its project and not outside it",
                 NULL);
    buffer_release(&output);
    if (try_run(isolation, "--ephemeral", &output))
        findings_add(findings, "ephemeral", HEALTH_OK, "a trial run had its overlay", NULL);
    else
        findings_add(findings, "ephemeral", HEALTH_LIMITED, output.data, NULL);
}

int state_checks_run(struct findings *findings, enum isolation isolation, struct error *error)
{
    bool kernel_will_do = !findings->failed;
    AUTO_SCRATCH char *folder = NULL;
    int result = scratch_make("doctor", &folder, error);
    if (result < 0)
        return result;
    struct audit *audit = check_state(findings);
    check_sockets(findings);
    if (audit)
        check_rules(findings, audit, folder);
    audit_release(&audit);
    result = leave_home(folder, error);
    if (result == 0 && kernel_will_do)
        check_runs(findings, isolation);
    return result;
}
