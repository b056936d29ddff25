/* setup_reads.c - decides which of the files that the settings name a run may read.
 *
 * Whoever can write a file of settings could name any file in it. So a read is allowed only if no
 * run could have changed, without a judgement, the file that names it, the files that name that
 * one, or a symlink on the way to any of them. */
#include "supervisor/rules/setup_internal.h"

#include "policies/settings.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/helpers/review/mask_job.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { MAX_CHECKED_SIZE = 1 << 20, MAX_PACKAGE_DEPTH = 3 };

struct wanted_read {
    const char *origin;
    const char *path;
    enum read_grant grant;
};

/* In the workspace a guard is not enough, since a commit can bring any content. */
static bool run_can_choose(const struct setup *setup, const struct policy *policy, const char *path,
                           enum op op)
{
    struct request request = { KIND_WRITE, op, .target = path, .no_credential = true,
                               .actor.kind = ACTOR_ANYONE };
    return path_within(path, setup->place.workspace) || policy_is_scratch(policy, path) ||
           policy_decide(policy, &request).verdict == VERDICT_ALLOW;
}

/* The resolved path, or NULL if a run could have chosen where it leads. The caller frees it. */
static char *resolve_safely(const struct setup *setup, const struct policy *policy,
                            const char *path)
{
    AUTO_STRINGS struct string_list links = { 0 }, names = { 0 };
    AUTO_FREE char *real = setup_resolve(&setup->place, path, &links, &names);
    for (size_t i = 0; i < links.count; i++)
        if (run_can_choose(setup, policy, links.items[i], OP_SYMLINK))
            return NULL;
    return TAKE(real);
}

static bool is_trusted(const struct setup *setup, const struct policy *policy, const char *source,
                       const char *agent)
{
    if (*source != '/' || (*agent && !settings_have_agent(policy_settings(policy), agent)))
        return false;
    AUTO_FREE char *real = resolve_safely(setup, policy, source);
    return real && !run_can_choose(setup, policy, real, OP_MODIFY);
}

/* An `allow` is added where only the default would decide. A `mask` also holds in a folder that the
 * user has allowed, and against a shipped `ask` for a name, as for a ~/.env that the shell sources.
 */
static bool needs_line(const struct policy *policy, const char *path, bool masks)
{
    struct request request = { KIND_READ, OP_READ, .target = path, .no_credential = true };
    /* The agent's own settings are not masked: it needs their keys, and its commands are asked. */
    request.actor.kind = masks ? ACTOR_AGENT : ACTOR_EVERYONE;
    struct decision decision = policy_decide(policy, &request);
    if (policy_is_scratch(policy, path))
        return false;
    if (!decision.rule)
        return masks || decision.verdict != VERDICT_ALLOW;
    return masks &&
           (decision.by_content || (decision.verdict == VERDICT_ALLOW && !decision.rule->shipped));
}

/* A compiled program, or a bundle too large to search, passes only as GRANT_PACKAGE. */
static bool may_hold_credential(enum read_grant grant, const char *path)
{
    if (grant == GRANT_AS_IS)
        return false;
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    AUTO_BUFFER struct buffer text = { 0 };
    struct stat info;
    bool is_text = fd >= 0 && fstat(fd, &info) == 0 && info.st_size <= MAX_CHECKED_SIZE &&
                   io_read_all(fd, MAX_CHECKED_SIZE, &text) == 0 &&
                   strlen(buffer_text(&text)) == text.length;
    return is_text ? mask_job_finds_any(&text) : grant != GRANT_PACKAGE;
}

static bool is_package(const char *folder)
{
    static const char *const marks[] = { "package.json", "pyproject.toml", "requirements.txt",
                                         "pyvenv.cfg",   "deno.json",      "go.mod" };
    AUTO_FD int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; fd >= 0 && i < COUNT_OF(marks); i++)
        if (faccessat(fd, marks[i], F_OK, 0) == 0)
            return true;
    return false;
}

static bool is_too_wide(const struct setup *setup, const struct policy *policy, const char *folder)
{
    return policy_is_too_wide(policy, folder) || path_within(setup->place.workspace, folder);
}

/* The folder with a script's modules, or NULL. The caller frees it. */
static char *find_package(const struct setup *setup, const struct policy *policy, const char *start)
{
    const char *modules = strstr(start, "/node_modules/");
    if (modules)
        return memory_copy(start, (size_t)(modules - start) + strlen("/node_modules"));
    AUTO_FREE char *folder = string_copy(start);
    for (int i = 0; i < MAX_PACKAGE_DEPTH && !is_too_wide(setup, policy, folder); i++) {
        if (is_package(folder))
            return TAKE(folder);
        *strrchr(folder, '/') = 0;
    }
    return NULL;
}

static void allow(struct setup *setup, const struct policy *policy, const struct wanted_read *read,
                  const char *path)
{
    struct stat info;
    bool masks = read->grant == GRANT_SETTINGS || read->grant == GRANT_START_UP;
    if (!path || lstat(path, &info) < 0 || !needs_line(policy, path, masks))
        return;
    if (S_ISDIR(info.st_mode) ? masks || is_too_wide(setup, policy, path) : !S_ISREG(info.st_mode))
        return;

    struct line like = { .origin = read->origin ?: "your set-up", .yields = true };
    if (masks || !may_hold_credential(read->grant, path))
        setup_add_line(setup, &like, masks ? "mask read " : "allow read ", path, "");
}

/* A virtualenv's python is a symlink, and its modules are beside the link. */
static void allow_packages(struct setup *setup, const struct policy *policy,
                           const struct wanted_read *read, const char *real)
{
    AUTO_FREE char *folder = path_parent(read->path);
    AUTO_FREE char *real_folder = resolve_safely(setup, policy, folder);
    struct stat info;
    if (stat(real, &info) < 0)
        return;
    bool is_folder = S_ISDIR(info.st_mode);
    AUTO_FREE char *start = is_folder ? string_copy(real) : path_parent(real);
    AUTO_FREE char *package = find_package(setup, policy, start);
    AUTO_FREE char *links_package =
        real_folder && !is_folder ? find_package(setup, policy, real_folder) : NULL;
    allow(setup, policy, read, package || is_folder ? package : real);
    allow(setup, policy, read, links_package);
}

void setup_allow_read(struct setup *setup, const struct policy *policy, const char *origin,
                      const char *path, enum read_grant grant)
{
    const struct wanted_read read = { origin, path, grant };
    AUTO_FREE char *real = *path == '/' ? resolve_safely(setup, policy, path) : NULL;
    if (real && grant == GRANT_PACKAGE)
        allow_packages(setup, policy, &read, real);
    else
        allow(setup, policy, &read, real);
}

void setup_add_reads(struct setup *setup, const struct policy *policy)
{
    const char *origin = NULL;
    bool trusted = true;
    struct scan_record record;
    for (size_t offset = 0; setup_next_record(setup, &offset, &record);) {
        if (record.type == RECORD_NO_SOURCE || record.type == RECORD_FIRST_SOURCE) {
            origin = record.type == RECORD_FIRST_SOURCE ? record.path : NULL;
            trusted = true;
        }
        if (record.type == RECORD_FIRST_SOURCE || record.type == RECORD_NEXT_SOURCE)
            trusted = trusted && is_trusted(setup, policy, record.path, record.more.data);
        if (record.type == RECORD_READ && trusted)
            setup_allow_read(setup, policy, origin, record.path,
                             (enum read_grant)record.more.data[0]);
    }
    setup_allow_tools(setup, policy);
}
