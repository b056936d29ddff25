#include "tui/work/work_git.h"

#include "audit/undo/git_refs.h"
#include "audit/undo/nofollow_fs.h"
#include "audit/undo/run_tool.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/project.h"

#include <fcntl.h>

enum { TIME_LIMIT_MS = 60000, CLOCK_TICK_MS = 20 };

/* info/attributes overrides every .gitattributes. */
#define NO_ATTRIBUTES "* !text !crlf !eol !filter !ident !working-tree-encoding !diff !merge\n"

const char *work_git_next(const struct buffer *output, size_t *at)
{
    if (*at >= output->length)
        return NULL;
    const char *field = output->data + *at;
    *at += strlen(field) + 1;
    return field;
}

const char *work_git_setting(const struct work_git *git, const char *key)
{
    const char *value = NULL;
    size_t at = 0, length = strlen(key);
    for (const char *entry; (entry = work_git_next(&git->settings, &at));)
        if (text_starts(entry, key) && (entry[length] == '\n' || !entry[length]))
            value = entry[length] ? entry + length + 1 : "true";
    return value;
}

bool work_git_setting_is(const struct work_git *git, const char *key, bool value)
{
    static const char *const words[2][4] = { { "false", "no", "off", "0" },
                                             { "true", "yes", "on", "1" } };
    const char *written = work_git_setting(git, key);
    for (size_t i = 0; written && i < COUNT_OF(words[0]); i++)
        if (strcasecmp(written, words[value][i]) == 0)
            return true;
    return false;
}

/* Takes over the setting. */
static void add_setting(struct string_list *argv, char *setting)
{
    string_list_add(argv, "-c");
    string_list_give(argv, setting);
}

static void turn_filters_off(const struct work_git *git, bool all, struct string_list *argv)
{
    static const char *const parts[] = { "clean=", "smudge=", "process=", "required=false" };
    size_t at = 0;
    for (const char *entry; (entry = work_git_next(&git->settings, &at));) {
        const char *name = entry + strlen("filter.");
        const char *end = memrchr(entry, '.', strcspn(entry, "\n"));
        if (!text_starts(entry, "filter.") || end < name)
            continue;
        AUTO_FREE char *driver = memory_copy(name, (size_t)(end - name));
        if (!all && !(git->run_attributes && strstr(git->run_attributes, driver)))
            continue;
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            add_setting(argv, string_format("filter.%s.%s", driver, parts[i]));
    }
}

static void start_arguments(const struct work_git *git, const struct git_call *call,
                            struct string_list *argv)
{
    static const char *const settings[] = {
        "core.fsmonitor=",        "core.commitGraph=false",
        "core.protectHFS=true",   "submodule.recurse=false",
        "core.splitIndex=false",  "core.safecrlf=false",
        "maintenance.auto=false", "gc.auto=0",
    };
    string_list_add(argv, "git");
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        add_setting(argv, string_copy(settings[i]));
    if (!(call->flags & GIT_HOOKS))
        add_setting(argv, string_copy("core.hooksPath=/dev/null"));
    if (call->flags & GIT_TO_THE_END)
        add_setting(argv, string_copy("core.fsync=committed,index"));
    AUTO_FREE char *attributes =
        call->flags & GIT_OUR_OBJECTS ? path_join(git->folder, WORK_ATTRIBUTES) : NULL;
    if (attributes && access(attributes, F_OK) == 0)
        add_setting(argv, string_format("core.attributesFile=%s", attributes));
    if (call->flags & GIT_CHECKOUT)
        return turn_filters_off(git, call->flags & GIT_NO_FILTERS, argv);
    const char *excludes = work_git_setting(git, "core.excludesfile");
    if (excludes)
        add_setting(argv, string_format("core.excludesFile=%s", excludes));
    string_list_give(argv, string_format("--git-dir=%s", git->folder));
    if (call->tree)
        string_list_give(argv, string_format("--work-tree=%s", call->tree));
}

static void list_variables(const struct work_git *git, const struct git_call *call,
                           struct string_list *variables)
{
    string_list_add(variables, "GIT_NO_REPLACE_OBJECTS=1");
    string_list_add(variables, "GIT_GRAFT_FILE=/dev/null/none");
    string_list_add(variables, "GIT_OPTIONAL_LOCKS=0");
    if (call->index)
        string_list_give(variables,
                         string_format("GIT_INDEX_FILE=%s/%s", git->folder, call->index));
    if (call->flags & GIT_OUR_OBJECTS)
        string_list_give(variables, string_format("GIT_OBJECT_DIRECTORY=%s/objects", git->folder));
    if (!(call->flags & GIT_CHECKOUT)) {
        string_list_add(variables, "GIT_CONFIG_NOSYSTEM=1");
        string_list_add(variables, "GIT_CONFIG_GLOBAL=/dev/null");
    }
}

int work_git_run(const struct work_git *git, struct git_call call, const char *const *arguments,
                 struct error *error)
{
    AUTO_STRINGS struct string_list argv = { 0 }, variables = { 0 };
    AUTO_BUFFER struct buffer own_output = { 0 };
    struct buffer *output = call.output ?: &own_output;
    bool in_checkout = call.flags & GIT_CHECKOUT, to_the_end = call.flags & GIT_TO_THE_END;
    start_arguments(git, &call, &argv);
    while (*arguments)
        string_list_add(&argv, *arguments++);
    list_variables(git, &call, &variables);
    const struct tool_options options = {
        .folder = in_checkout ? git->checkout : (call.tree ?: git->folder),
        .input = call.input ? call.input->data : NULL,
        .input_size = call.input ? call.input->length : 0,
        .input_fd = call.input_fd,
        .output_fd = call.output_fd,
        .descriptors = to_the_end ? (const int[]){ git->lock, -1 } : NULL,
        .variables = &variables,
        .no_git_variables = !in_checkout,
        .own_session = to_the_end,
        .errors_to_output = call.flags & GIT_ALL_OUTPUT,
        .timeout_ms = call.flags & GIT_TIME_LIMIT ? TIME_LIMIT_MS : 0,
    };
    int status =
        run_tool_with(git->record->path, (const char *const *)argv.items, &options, output, error);
    if (call.status && (status == 0 || status == 1)) {
        *call.status = status;
        status = 0;
    }
    if (status == 0 && call.line)
        *call.line = memory_copy(buffer_text(output), strcspn(buffer_text(output), "\n"));
    return status > 0 ? -EIO : status;
}

char *work_git_resolve(const struct work_git *git, const char *name)
{
    struct error ignored;
    char *id = NULL;
    AUTO_FREE char *commit = string_format("%s^{commit}", name);
    WORK_GIT(git, (GIT_CHECKOUT | GIT_TIME_LIMIT, .line = &id), &ignored, "rev-parse", "-q",
             "--verify", commit);
    return id;
}

bool work_git_is_ancestor(const struct work_git *git, const char *ancestor, const char *commit)
{
    struct error ignored;
    return WORK_GIT(git, (0), &ignored, "merge-base", "--is-ancestor", ancestor, commit) == 0;
}

int work_git_take_file(const struct work_git *git, const char *path, const char *name)
{
    struct file_stat info;
    AUTO_FD int pinned = nofollow_pin(path, &info);
    if (pinned < 0 || !S_ISREG(info.mode))
        return pinned < 0 ? pinned : -EINVAL;
    AUTO_FREE char *copy = path_join(git->folder, name);
    AUTO_FD int from = nofollow_reopen(pinned, O_RDONLY);
    AUTO_FD int to = open(copy, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    int result = from < 0 ? from : to < 0 ? -errno : nofollow_copy(from, to);
    /* By an index's own time, git tells which of the times in it are too new to rely on. */
    struct timespec modified = { info.modified_ns / 1000000000, info.modified_ns % 1000000000 };
    return result ?: futimens(to, (struct timespec[]){ modified, modified }) < 0 ? -errno : 0;
}

static int refuse_pipe(const char *path, const struct file_stat *info, void *error)
{
    static const char *const opened[] = { ".gitignore", ".gitattributes", "HEAD",
                                          "gitdir",     "commondir",      "locked" };
    for (size_t i = 0; S_ISFIFO(info->mode) && i < COUNT_OF(opened); i++)
        if (text_equal(path_name(path), opened[i]))
            return error_message(error, ESPIPE,
                                 "%s is a named pipe, on which git would wait for ever; remove it",
                                 path);
    return 0;
}

int work_git_check_pipes(const char *folder, struct error *error)
{
    return nofollow_walk(folder, refuse_pipe, error) == -ESPIPE ? -ESPIPE : 0;
}

static bool is_own_checkout(const struct worktree_record *record, const char *path)
{
    struct error ignored;
    AUTO(project_release) struct project project = { 0 };
    AUTO_FREE char *worktrees = path_parent(record->path);
    return !path_within(path, worktrees) && project_find(path, &project, &ignored) == 0 &&
           text_equal(project.git_common_dir, record->repository);
}

static int write_text(const struct work_git *git, const char *name, const char *text)
{
    AUTO_FREE char *path = path_join(git->folder, name);
    AUTO_FREE char *parent = path_parent(path);
    return io_make_folders(parent, S_IRWXU)
               ?: io_write_file(AT_FDCWD, path, text, strlen(text), S_IRUSR | S_IWUSR);
}

static int fill_folder(const struct work_git *git)
{
    static const char *const shared[] = { "shallow", "info/exclude" };
    bool sha256 = text_equal(work_git_setting(git, "extensions.objectformat"), "sha256");
    AUTO_FREE char *objects = string_format("%s/objects\n", git->record->repository);
    AUTO_FREE char *settings = string_format(
        "[core]\nrepositoryformatversion = 1\nattributesFile = /dev/null\nbigFileThreshold = 16m\n"
        "[extensions]\nobjectformat = %s\n[user]\nname = gatehouse\nemail = gatehouse\n",
        sha256 ? "sha256" : "sha1");
    const char *files[][2] = { { "HEAD", "ref: refs/heads/none\n" },
                               { "refs/.none", "" },
                               { "config", settings },
                               { "objects/info/alternates", objects },
                               { "info/attributes", NO_ATTRIBUTES } };
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(files) && result == 0; i++)
        result = write_text(git, files[i][0], files[i][1]);
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        AUTO_FREE char *path = path_join(git->record->repository, shared[i]);
        work_git_take_file(git, path, shared[i]);
    }
    return result;
}

/* All worktrees share this file, and it can make git run one of the person's filters. */
static char *read_run_attributes(const struct worktree_record *record, int64_t run_end_ms)
{
    AUTO_FREE char *path = path_join(record->repository, "info/attributes");
    AUTO_BUFFER struct buffer text = { 0 };
    struct stat info;
    if (lstat(path, &info) < 0)
        return NULL;
    int64_t changed_ms = info.st_ctim.tv_sec * 1000 + info.st_ctim.tv_nsec / 1000000;
    if (changed_ms + CLOCK_TICK_MS < record->made_ms || (run_end_ms && changed_ms > run_end_ms))
        return NULL;
    AUTO_FREE char *real = io_real_path(path);
    git_read_file(real, &text);
    for (size_t i = 0; i < text.length; i++)
        text.data[i] = (char)(text.data[i] ?: '\n');
    return buffer_take(&text);
}

int work_git_open(struct work_git *git, const struct worktree_record *record, int64_t run_end_ms,
                  struct error *error)
{
    *git = (struct work_git){ record, .lock = -1 };
    const char *places[] = { record->checkout, record->project };
    for (size_t i = 0; i < COUNT_OF(places) && !git->checkout; i++)
        if (is_own_checkout(record, places[i]))
            git->checkout = string_copy(places[i]);
    if (!git->checkout)
        return error_message(error, ENODEV, "its repository is no longer at %s", record->checkout);
    int result = work_git_check_pipes(record->git_dir, error)
                     ?: WORK_GIT(git, (GIT_CHECKOUT, .output = &git->settings), error, "config",
                                 "-z", "--list");
    if (result < 0)
        return result;
    git->run_attributes = read_run_attributes(record, run_end_ms);
    AUTO_FREE char *folder = path_join(record->folder, "git.XXXXXX");
    if (!mkdtemp(folder))
        return error_errno(error, errno, "cannot write in %s", record->folder);
    git->folder = TAKE(folder);
    result = fill_folder(git);
    return result < 0 ? error_errno(error, result, "cannot write in %s", git->folder) : 0;
}

void work_git_close(struct work_git *git)
{
    if (git->folder)
        io_remove_tree(AT_FDCWD, git->folder);
    free(git->checkout);
    free(git->folder);
    free(git->run_attributes);
    buffer_release(&git->settings);
    *git = (struct work_git){ 0 };
}
