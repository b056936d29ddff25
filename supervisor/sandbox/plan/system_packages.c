#include "supervisor/sandbox/plan/system_packages.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/system/accounts.h"
#include "supervisor/system/host_packages.h"

#define REPAIR_PATH "/usr/local/sbin/" REPAIR_COMMAND
#define NEW_RECORD HOST_RECORD ".new"

enum { MAX_PROBLEMS_SHOWN = 4 };

/* It follows a line that sets the packages to reinstall. apt succeeds even if it cannot download
 * one of those, so each one's list of files is looked at. The record is replaced last: until then
 * the next run finds the same clash. */
static const char repair_script[] =
    "set -e\n"
    "[ \"$(id -u)\" = 0 ] || exec sudo \"$0\" \"$@\"\n"
    "export DEBIAN_FRONTEND=\"${DEBIAN_FRONTEND-noninteractive}\"\n"
    "install() {\n"
    "    apt-get -y -o DPkg::Options::=--force-confmiss -o DPkg::Options::=--force-confold \\\n"
    "        install \"$@\"\n"
    "}\n"
    "if [ $# -gt 0 ]; then\n"
    "    \"$@\"\n"
    "else\n"
    "    apt-get update\n"
    "    install --fix-broken\n"
    "    [ -z \"$packages\" ] || install --reinstall $packages\n"
    "fi\n"
    "apt-get -qq check\n"
    "for name in $packages; do\n"
    "    case $(dpkg-query -Wf '${db:Status-Status}' \"$name\" 2>/dev/null) in\n"
    "    '' | not-installed | config-files) continue ;;\n"
    "    esac\n"
    "    [ \"/var/lib/dpkg/info/$name.list\" -nt \"$0\" ] && continue\n"
    "    echo \"gatehouse: $name was not reinstalled; reinstall or remove it with a command of\" "
    "\\\n"
    "        \"your own, as in: " REPAIR_COMMAND " dpkg -i FILE\" >&2\n"
    "    exit 1\n"
    "done\n"
    "touch " DPKG_STATUS "\n"
    "mv " NEW_RECORD " " HOST_RECORD "\n"
    "echo \"The system's packages agree with the host's again.\"\n";

static int add_repair(const struct host_change *change, int host_status, struct layer_files *layer)
{
    if (change->state != HOST_CLASHES) {
        layer_files_add(layer, REPAIR_PATH, "#!/bin/sh\necho 'Nothing needs repair.'\n", 0755);
        return 0;
    }
    AUTO_BUFFER struct buffer names = { 0 }, script = { 0 }, record = { 0 };
    for (size_t i = 0; i < change->merge.reinstall.count; i++)
        buffer_add_format(&names, "%s%s", i ? " " : "", change->merge.reinstall.items[i]);
    buffer_add_text(&script, "#!/bin/sh\npackages=");
    shell_quote(&script, buffer_text(&names));
    buffer_add_format(&script, "\n%s", repair_script);
    int result = host_packages_record(host_status, &record);
    layer_files_add(layer, NEW_RECORD, record.data, 0644);
    layer_files_add(layer, REPAIR_PATH, script.data, 0755);
    return result;
}

/* On the disk, where the run's changes are later compared with it. */
static int lay_on_top(const struct layer_files *files, struct system_plan *system)
{
    struct string_list layers = { 0 };
    string_list_give(&layers, path_join(system->work, "top"));
    string_list_add_all(&layers, &system->layers);
    string_list_release(&system->layers);
    system->layers = layers;
    return layer_files_write(files, layers.items[0]);
}

static int refuse_clash(const char *name, const struct string_list *problems, struct error *error)
{
    AUTO_BUFFER struct buffer list = { 0 }, quoted = { 0 };
    for (size_t i = 0; i < problems->count && i < MAX_PROBLEMS_SHOWN; i++)
        buffer_add_format(&list, "%s%.200s", i ? "; " : "", problems->items[i]);
    if (problems->count > MAX_PROBLEMS_SHOWN)
        buffer_add_format(&list, "; and %zu more", problems->count - MAX_PROBLEMS_SHOWN);
    shell_quote(&quoted, name);
    return error_message(error, ESTALE,
                         "the host's packages have changed, and clash with those of system %s: %s. "
                         "To let apt repair it: gatehouse run --system %s -- " REPAIR_COMMAND,
                         name, buffer_text(&list), quoted.data);
}

static char *describe(const char *name, const struct host_change *change)
{
    size_t count = change->merge.taken;
    if (change->state == HOST_MERGED)
        return string_format("%zu package%s changed on the host since system %s last changed its "
                             "own; this run has both sets of changes",
                             count, count == 1 ? " has" : "s have", name);
    if (change->state == HOST_UNMERGED)
        return string_format("the host's packages have changed, and system %s hides that with an "
                             "older list of its own, so its packages may not work together; "
                             "restore a snapshot from before it changed any, or create a new one",
                             name);
    return NULL;
}

int system_packages_plan(const struct system *system, const struct system_run *run,
                         struct plan *plan, char **notice, struct error *error)
{
    bool repairs = text_equal(plan->argv.items[0], REPAIR_COMMAND);
    AUTO_HOST_CHANGE struct host_change change = { 0 };
    /* Opened first, so that the record is never of a later list than the one that was merged. */
    AUTO_FD int status = plan->system->image ? -1 : host_packages_open();
    int result = plan->system->image
                     ? 0
                     : host_packages_compare(system->folder, &run->lowers, &change, error);
    if (result < 0)
        return result;
    if (change.state == HOST_CLASHES && !repairs)
        return refuse_clash(system->reference, &change.merge.problems, error);
    AUTO_LAYER_FILES struct layer_files merged = { 0 };
    if (change.has_status)
        layer_files_add(&merged, DPKG_STATUS, buffer_text(&change.merge.status), 0644);
    /* At every start, since a run keeps only the merged files that it changes. dpkg refuses to work
     * at all if the host's statoverride file names an account that is missing. */
    if (!plan->system->image)
        accounts_merge_host(&run->lowers, &merged);
    if (repairs)
        result = add_repair(&change, status, &merged);
    if (result == 0 && merged.count)
        result = lay_on_top(&merged, plan->system);
    if (result < 0)
        return error_errno(error, result, "cannot merge the host's packages in %s", run->work);
    if (change.state != HOST_CLASHES)
        plan->system->host_status = fd_take(&status);
    *notice = describe(system->reference, &change);
    return 0;
}
