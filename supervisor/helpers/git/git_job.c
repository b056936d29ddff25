#include "supervisor/helpers/git/git_job.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/units.h"
#include "supervisor/core/confine.h"
#include "supervisor/helpers/git/git_folder.h"
#include "supervisor/helpers/git/new_commits.h"
#include "supervisor/helpers/git/version_search.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

struct git_job_input {
    struct git_job_request request;
    struct buffer parts[GIT_PART_COUNT];
};

static struct git_job_input split_input(const struct buffer *bytes)
{
    struct git_job_input input = { 0 };
    size_t offset = 0;
    for (size_t i = 0; i < GIT_PART_COUNT; i++)
        if (!job_next_part(bytes, &offset, &input.parts[i]))
            abort();
    memcpy(&input.request, input.parts[GIT_PART_REQUEST].data, sizeof input.request);
    return input;
}

/* Confinement. */

#define ANY(name)                                                                                  \
    {                                                                                              \
        .number = SCMP_SYS(name)                                                                   \
    }

/* Landlock leaves metadata, sockets and signals open, and before Linux 6.2 also O_TRUNC. */
static const struct allowed_call allowed_calls[] = {
    { SCMP_SYS(openat), 1, { ARGUMENT_LACKS(2, O_TRUNC) } },
    { SCMP_SYS(open), 1, { ARGUMENT_LACKS(1, O_TRUNC) } },
    { SCMP_SYS(clone), 1, { ARGUMENT_LACKS(0, CLONE_NEWUSER | CLONE_PARENT) } },
    { SCMP_SYS(prctl), 1, { ARGUMENT_IS(0, PR_SET_PDEATHSIG) } },
    { SCMP_SYS(prlimit64), 1, { ARGUMENT_IS(0, 0) } },
    { SCMP_SYS(fcntl), 1, { ARGUMENT_IS(1, F_GETFD) } },
    { SCMP_SYS(fcntl), 1, { ARGUMENT_IS(1, F_SETFD) } },
    { SCMP_SYS(fcntl), 1, { ARGUMENT_IS(1, F_GETFL) } },
    ANY(read),
    ANY(pread64),
    ANY(write),
    ANY(writev),
    ANY(lseek),
    ANY(close),
    ANY(close_range),
    ANY(pipe2),
    ANY(dup2),
    ANY(dup3),
    ANY(poll),
    ANY(ppoll),
    ANY(getdents64),
    ANY(getcwd),
    ANY(chdir),
    ANY(stat),
    ANY(lstat),
    ANY(fstat),
    ANY(newfstatat),
    ANY(statx),
    ANY(access),
    ANY(faccessat),
    ANY(faccessat2),
    ANY(readlink),
    ANY(readlinkat),
    ANY(mmap),
    ANY(mprotect),
    ANY(munmap),
    ANY(mremap),
    ANY(madvise),
    ANY(brk),
    ANY(futex),
    ANY(execve),
    ANY(exit_group),
    ANY(arch_prctl),
    ANY(set_tid_address),
    ANY(set_robust_list),
    ANY(rt_sigaction),
    ANY(rt_sigprocmask),
    ANY(rt_sigreturn),
    ANY(sigaltstack),
    ANY(restart_syscall),
    ANY(getpid),
    ANY(gettid),
    ANY(getuid),
    ANY(geteuid),
    ANY(getgid),
    ANY(getegid),
    ANY(getrandom),
    ANY(clock_gettime),
    ANY(gettimeofday),
    ANY(time),
};

static const char *const system_paths[] = {
    "/lib",       "/lib64",         "/usr/lib",
    "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache",
    "/nix/store", "/gnu/store",     "/home/linuxbrew/.linuxbrew",
};

enum {
    ACCESS_READ = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    ACCESS_RUN = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE,
    ACCESS_DEVICE = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE,
};

/* A grant that fails leaves the job with less, so it is no error. */
static void grant(int ruleset, const char *path, uint64_t access)
{
    AUTO_FD int fd = open(path, O_PATH | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = { access, fd };
    if (fd >= 0)
        syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

static void grant_git(int ruleset, const struct git_job_input *input)
{
    const char *program = input->parts[GIT_PART_PROGRAM].data;
    AUTO_FREE char *own_libraries = path_clean(program, "../../lib");
    grant(ruleset, program, ACCESS_RUN);
    grant(ruleset, own_libraries, ACCESS_RUN);
    for (size_t i = 0; i < COUNT_OF(system_paths); i++)
        grant(ruleset, system_paths[i], ACCESS_RUN);
    grant(ruleset, "/dev/null", ACCESS_DEVICE);
    grant(ruleset, input->parts[GIT_PART_EMPTY_SHA1].data, ACCESS_READ);
    grant(ruleset, input->parts[GIT_PART_EMPTY_SHA256].data, ACCESS_READ);
}

/* A run can name any repository as an alternate. A walk follows only ids, and checks them, so it
 * does not matter where its objects lie. GIT_HAS_BLOB must not find a blob that the run cannot
 * read, and so gets no alternates. */
static void grant_alternates(int ruleset)
{
    AUTO_STRINGS struct string_list folders = { 0 };
    git_folder_list_alternates(&folders);
    for (size_t i = 0; i < folders.count; i++)
        grant(ruleset, folders.items[i], ACCESS_READ);
}

static int restrict_files(const struct git_job_input *input)
{
    const struct landlock_ruleset_attr rights = {
        .handled_access_fs = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1,
    };
    enum git_job_op op = input->request.op;
    AUTO_FD int ruleset = (int)syscall(SYS_landlock_create_ruleset, &rights, sizeof rights, 0);
    if (ruleset < 0)
        return -errno;
    grant(ruleset, ".", ACCESS_READ);
    if (op != GIT_LIST_TIPS)
        grant_git(ruleset, input);
    if (op == GIT_FIND_NEW || op == GIT_FIND_VERSIONS)
        grant_alternates(ruleset);
    return syscall(SYS_landlock_restrict_self, ruleset, 0) < 0 ? -errno : 0;
}

static int confine(const struct buffer *bytes, int folder, struct error *error)
{
    struct git_job_input input = split_input(bytes);
    int result = fchdir(folder) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? -errno : 0;
    if (result == 0)
        result = restrict_files(&input);
    if (result == 0)
        result = confine_to_calls(allowed_calls, COUNT_OF(allowed_calls), ENOSYS);
    return result < 0 ? error_errno(error, result, "cannot confine it") : 0;
}

/* The work. */

static bool find_versions(struct git_objects *objects, const struct git_job_input *input,
                          struct buffer *versions)
{
    const struct buffer *parts = input->parts;
    const struct commit_trust trust = { parts[GIT_PART_OLD_TIPS], parts[GIT_PART_UNTRUSTED],
                                        parts[GIT_PART_BARRIERS] };
    const struct git_id *wanted = input->request.wanted.size ? &input->request.wanted : NULL;
    AUTO_STRINGS struct string_list paths = { 0 };
    string_list_add_block(&paths, parts[GIT_PART_SUBJECT].data, parts[GIT_PART_SUBJECT].length);
    return version_search(objects, &parts[GIT_PART_TIPS], &trust, &paths, wanted, versions);
}

static bool has_blob(struct git_objects *objects, const struct buffer *blob)
{
    AUTO_BUFFER struct buffer content = { 0 };
    struct git_id id = git_id_of(objects->id_size, "blob", blob);
    return git_objects_read(objects, &id, &content) == GIT_BLOB && content.length == blob->length &&
           memcmp(content.data, blob->data, blob->length) == 0;
}

static struct git_job_reply serve(const struct git_job_input *input, struct buffer *first,
                                  struct buffer *second)
{
    const struct buffer *parts = input->parts;
    enum git_job_op op = input->request.op;
    if (op == GIT_LIST_TIPS)
        return (struct git_job_reply){ .result = git_folder_list_tips(parts[GIT_PART_SUBJECT].data,
                                                                      first) };

    size_t id_size = git_folder_id_size();
    struct git_objects objects = {
        .program = parts[GIT_PART_PROGRAM].data,
        .empty_repository =
            parts[id_size == GIT_SHA1_SIZE ? GIT_PART_EMPTY_SHA1 : GIT_PART_EMPTY_SHA256].data,
        .id_size = id_size,
        .deadline_ms = clock_steady_ms() + input->request.time_ms,
    };
    struct git_job_reply reply = { .result = git_objects_start(&objects) };
    if (reply.result < 0)
        return reply;
    if (op == GIT_FIND_NEW)
        new_commits_find(&objects, &parts[GIT_PART_TIPS], &parts[GIT_PART_OLD_TIPS],
                         &parts[GIT_PART_BARRIERS], first, second);
    else if (op == GIT_FIND_VERSIONS)
        reply.yes = find_versions(&objects, input, first);
    else
        reply.yes = has_blob(&objects, &parts[GIT_PART_SUBJECT]);
    return reply;
}

static void run(const struct buffer *bytes, int folder, struct buffer *output)
{
    struct git_job_input input = split_input(bytes);
    AUTO_BUFFER struct buffer first = { 0 }, second = { 0 };
    struct git_job_reply reply = serve(&input, &first, &second);
    job_add_part(output, &reply, sizeof reply);
    job_add_part(output, first.data, first.length);
    job_add_part(output, second.data, second.length);
}

const struct job_spec git_job = {
    .process_name = "gatehouse-git",
    .title = "git",
    .consequence = "committed versions of guarded files may be asked about",
    .max_output = 2 * GIT_MAX_TIPS * sizeof(struct git_id),
    .timeout_ms = 10000,
    .confine = confine,
    .run = run,
};
