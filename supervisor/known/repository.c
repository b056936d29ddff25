#include "supervisor/known/repository.h"

#include "share/base/find_program.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "supervisor/helpers/git/git_formats.h"
#include "supervisor/helpers/git/git_job.h"
#include "supervisor/known/known_folder.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { FIND_NEW_MS = 5000, RECENT_VERSIONS_MS = 1000, ALL_VERSIONS_MS = 2000, HAS_BLOB_MS = 2000 };

static bool run_can_write(const char *path, const void *data)
{
    const struct known_deps *deps = data;
    return path_within(path, deps->project->workspace) ||
           deps->rules_allow(KIND_WRITE, path, deps->data);
}

char *repository_find_git(const struct known_deps *deps)
{
    AUTO_FREE char *folders =
        string_format("/usr/bin:/bin:/usr/local/bin:%s", getenv("PATH") ?: "");
    struct program_search search = { folders, .run_can_write = run_can_write, .data = deps };
    AUTO_PROGRAM struct found_program git = { 0 };
    struct error ignored;
    return find_program(&search, "git", &git, &ignored) < 0 || git.writable ? NULL
                                                                            : string_copy(git.real);
}

char *repository_find_above(const char *folder, char **common_dir)
{
    AUTO_FREE char *dot_git = path_join(folder, ".git");
    AUTO_FREE char *parent = path_parent(folder);
    struct stat info;
    *common_dir = NULL;
    if (stat(dot_git, &info) < 0)
        return strcmp(parent, folder) == 0 ? NULL : repository_find_above(parent, common_dir);
    AUTO_FREE char *own = S_ISDIR(info.st_mode) ? realpath(dot_git, NULL)
                                                : project_read_pointer(folder, ".git", "gitdir: ");
    *common_dir = own ? project_read_pointer(own, "commondir", "") ?: TAKE(own) : NULL;
    return string_copy(folder);
}

/* git takes a folder for a repository once it has HEAD, so that comes last. */
static int make_empty_repository(const char *path, const char *config)
{
    int result = known_folder_make(AT_FDCWD, path);
    AUTO_FD int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (result < 0 || folder < 0)
        return result ?: -errno;
    if (faccessat(folder, "HEAD", F_OK, 0) == 0)
        return 0;
    result = known_folder_make(folder, "refs") ?: known_folder_write_raw(folder, "config", config);
    return result ?: known_folder_write_raw(folder, "HEAD", "ref: refs/heads/none\n");
}

static int add_empty_repositories(struct buffer *input)
{
    static const char *const formats[][2] = {
        { "sha1.git", "[core]\n\tbare = true\n" },
        { "sha256.git", "[core]\n\tbare = true\n\trepositoryformatversion = 1\n"
                        "[extensions]\n\tobjectformat = sha256\n" },
    };
    AUTO_FREE char *parent = known_folder_parent();
    int result = known_folder_make(AT_FDCWD, parent);
    for (size_t i = 0; i < COUNT_OF(formats) && result == 0; i++) {
        AUTO_FREE char *path = path_join(parent, formats[i][0]);
        result = make_empty_repository(path, formats[i][1]);
        job_add_text(input, path);
    }
    return result;
}

struct git_query {
    struct git_job_request request;
    const struct buffer *parts[GIT_PART_COUNT]; /* from GIT_PART_SUBJECT on; NULL is empty */
    struct buffer *lists[2];                    /* for the reply's; NULL is not wanted */
};

static int build_input(const struct known_deps *deps, const struct git_query *query,
                       struct buffer *input)
{
    job_add_part(input, &query->request, sizeof query->request);
    size_t next = GIT_PART_PROGRAM;
    int result = 0;
    if (query->request.op != GIT_LIST_TIPS) {
        AUTO_FREE char *git = repository_find_git(deps);
        job_add_text(input, git);
        result = git ? add_empty_repositories(input) : -ENOENT;
        next = GIT_PART_SUBJECT;
    }
    for (; next < GIT_PART_COUNT; next++) {
        const struct buffer *part = query->parts[next];
        job_add_part(input, part ? part->data : NULL, part ? part->length : 0);
    }
    return result;
}

/* Each record ends with an id. */
static bool is_valid_list(const struct buffer *list, size_t record_size)
{
    if (list->length % record_size)
        return false;
    for (size_t end = record_size; end <= list->length; end += record_size)
        if (!git_id_is_valid((const void *)(list->data + end - sizeof(struct git_id))))
            return false;
    return true;
}

/* Returns the reply's `yes`, or -errno. */
static int read_reply(const struct buffer *output, const struct git_query *query)
{
    bool has_entries = query->request.op == GIT_FIND_VERSIONS;
    struct git_job_reply reply;
    struct buffer part;
    size_t offset = 0;
    if (!job_next_part(output, &offset, &part) || part.length != sizeof reply)
        return -EPROTO;
    memcpy(&reply, part.data, sizeof reply);
    if (reply.result != 0)
        return -EIO;
    for (size_t i = 0; i < COUNT_OF(query->lists) && query->lists[i]; i++) {
        if (!job_next_part(output, &offset, &part) ||
            !is_valid_list(&part, has_entries ? sizeof(struct git_entry) : sizeof(struct git_id)))
            return -EPROTO;
        buffer_add(query->lists[i], part.data, part.length);
    }
    return reply.yes != 0;
}

static int ask(const struct repository *repository, const struct git_query *query)
{
    struct open_how how = { O_RDONLY | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };
    AUTO_FD int folder =
        (int)syscall(SYS_openat2, AT_FDCWD, repository->common_dir, &how, sizeof how);
    AUTO_BUFFER struct buffer input = { 0 }, output = { 0 };
    int result = folder < 0 ? -errno : build_input(repository->deps, query, &input);
    if (result == 0)
        result = job_run(&git_job, repository->deps->launcher, &input, folder, &output);
    return result ?: read_reply(&output, query);
}

int repository_list_tips(const struct repository *repository, struct buffer *tips)
{
    AUTO_BUFFER struct buffer own_dir = { 0 };
    buffer_add_text(&own_dir, repository->own_dir);
    struct git_query query = { { .op = GIT_LIST_TIPS },
                               { [GIT_PART_SUBJECT] = &own_dir },
                               { tips } };
    int result = ask(repository, &query);
    return result < 0 ? result : 0;
}

int repository_find_new(const struct repository *repository, const struct buffer *new_tips,
                        const struct buffer *old_tips, const struct buffer *barriers,
                        struct buffer *found, struct buffer *new_barriers)
{
    struct git_query query = {
        .request = { .op = GIT_FIND_NEW, .time_ms = FIND_NEW_MS },
        .parts = { [GIT_PART_TIPS] = new_tips,
                   [GIT_PART_OLD_TIPS] = old_tips,
                   [GIT_PART_BARRIERS] = barriers },
        .lists = { found, new_barriers },
    };
    int result = ask(repository, &query);
    return result < 0 ? result : 0;
}

int repository_find_versions(const struct repository *repository, const struct buffer *tips,
                             const struct commit_trust *trust, const struct buffer *paths,
                             const struct git_id *wanted, struct buffer *versions)
{
    struct git_query query = {
        .request = { .op = GIT_FIND_VERSIONS, .time_ms = wanted ? ALL_VERSIONS_MS : RECENT_VERSIONS_MS },
        .parts = {
            [GIT_PART_SUBJECT] = paths,
            [GIT_PART_TIPS] = tips,
            [GIT_PART_OLD_TIPS] = &trust->clean,
            [GIT_PART_UNTRUSTED] = &trust->untrusted,
            [GIT_PART_BARRIERS] = &trust->barriers,
        },
        .lists = { versions },
    };
    if (wanted)
        query.request.wanted = *wanted;
    return ask(repository, &query);
}

bool repository_has_blob(const struct repository *repository, const struct buffer *content)
{
    struct git_query query = { .request = { .op = GIT_HAS_BLOB, .time_ms = HAS_BLOB_MS },
                               .parts = { [GIT_PART_SUBJECT] = content } };
    return content->length <= GIT_MAX_OBJECT_BYTES && ask(repository, &query) == 1;
}
