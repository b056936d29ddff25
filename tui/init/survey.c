#include "tui/init/proposer.h"

#include "policies/content/plain_values.h"
#include "share/base/host_name.h"
#include "share/base/io.h"
#include "share/base/ip_address.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/core/confine.h"
#include "supervisor/rules/setup.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { MAX_FILE_MB = 32, MAX_FOLDERS = 64, MAX_FOLDER_NAME = 40, MAX_FROM_A_FILE = 500 };

static void (*const proposers[])(struct survey *survey) = {
    propose_git,       propose_packages, propose_variables,
    propose_env_files, propose_imports,  propose_startup,
};

void surveyed_file_release(struct surveyed_file *file)
{
    free(file->path);
    buffer_release(&file->text);
}

bool survey_read(struct survey *survey, const char *folder, const char *name,
                 struct surveyed_file *file)
{
    const char *workspace = survey->project->workspace;
    file->path = path_join(folder, name);
    file->author = path_within(file->path, workspace) ? AUTHOR_PROJECT : AUTHOR_USER;
    AUTO_FREE char *real = realpath(file->path, NULL);
    struct stat info;
    if (!real || stat(real, &info) < 0 || !S_ISREG(info.st_mode) ||
        (file->author == AUTHOR_PROJECT && !path_within(real, workspace)))
        return false;
    AUTO_FD int fd = open(real, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    int result = fd < 0 ? -errno
                 : info.st_size > MAX_FILE_MB << 20
                     ? -EFBIG
                     : io_read_all(fd, MAX_FILE_MB << 20, &file->text);
    const char *text = buffer_text(&file->text);
    AUTO_FREE char *fault =
        result == -EFBIG ? string_format("it is over %d MB, and was not read", MAX_FILE_MB)
        : result < 0     ? string_format("cannot read it: %s", strerror(-result))
        : strlen(text) < file->text.length ? string_copy("it has a NUL byte; save it as UTF-8")
                                           : NULL;
    if (fault)
        survey_add(survey, file, NULL, fault, NULL);
    else if (text_starts(text, "\xef\xbb\xbf"))
        buffer_drop(&file->text, 3);
    return !fault;
}

bool survey_read_variable(const struct survey *survey, const char *name, struct surveyed_file *file)
{
    buffer_add_text(&file->text, getenv(name) ?: "");
    file->path = string_copy(hash_table_get(&survey->exported, name, strlen(name)));
    return file->text.length > 0;
}

void survey_scan(const struct survey *survey, void (*scan)(struct setup_scan *setup),
                 void (*on_read)(const struct setup_source *source, const struct buffer *text,
                                 void *data),
                 void *data)
{
    const struct project *project = survey->project;
    struct setup_place place = { project->home, project->workspace, project->root,
                                 project->git_common_dir, .cwd = project->workspace };
    AUTO_BUFFER struct buffer records = { 0 };
    scan(&(struct setup_scan){ &place, &records, .on_read = on_read, .data = data });
}

/* Whether the file has not given that line yet, nor too many. */
static bool is_new(struct survey *survey, const char *path, const char *line)
{
    AUTO_FREE char *key = string_format("%s\n%s", path, line);
    size_t *count = hash_table_get(&survey->lines_seen, path, strlen(path));
    if (!count)
        hash_table_put(&survey->lines_seen, path, strlen(path), count = memory_new(sizeof *count));
    return *count < MAX_FROM_A_FILE &&
           !hash_table_put(&survey->lines_seen, key, strlen(key), survey) && ++*count;
}

void survey_add(struct survey *survey, const struct surveyed_file *from, const char *line,
                const char *reason, const char *warning)
{
    enum { MAX_LINE = 1024 };
    if (strlen(line ?: reason) > MAX_LINE || !is_new(survey, from->path ?: "", line ?: reason))
        return;
    struct json_object *finding = json_object_new_object();
    json_set_text(finding, "line", line);
    json_set_text(finding, "reason", reason);
    json_set_text(finding, "file", from->path);
    json_set_int(finding, "author", from->author);
    json_set_text(finding, "warning", warning);
    json_object_array_add(survey->findings, finding);
}

void survey_add_host(struct survey *survey, const struct surveyed_file *from, const char *endpoint,
                     const char *reason)
{
    AUTO_FREE char *line = string_format("allow connect %s", endpoint);
    survey_add(survey, from, line, reason, NULL);
}

static int usual_port(const char *scheme)
{
    static const struct {
        const char *start;
        int port;
    } schemes[] = { { "https://", 443 }, { "http://", 80 }, { "ssh://", 22 }, { "git://", 9418 } };
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        if (strncasecmp(scheme, schemes[i].start, strlen(schemes[i].start)) == 0)
            return schemes[i].port;
    return 0;
}

char *survey_url_endpoint(const char *url)
{
    enum { MAX_URL = 2048 };
    AUTO_FREE char *copy = memory_copy(url, strnlen(url, MAX_URL));
    copy[strcspn(copy, " \t\r\n\"'<>")] = 0;
    char *scheme = copy + strcspn(copy, "+:");
    scheme = *scheme == '+' ? scheme + 1 : copy;
    int64_t port = usual_port(scheme);
    if (!port)
        return NULL;
    char *path = strstr(scheme, "://") + strlen("://");
    char *host = strsep(&path, "/");
    /* Where a password has a slash, what comes before it only looks like a host. */
    bool may_be_login = path && strchr(path, '@') && !strchr(host, '@');
    host = strrchr(host, '@') ? strrchr(host, '@') + 1 : host;
    host[strcspn(host, ",|;)?#")] = 0;
    char *colon = strchr(strchr(host, ']') ?: host, ':');
    if (colon)
        *colon = 0;
    if (colon && !number_parse(colon + 1, 1, UINT16_MAX, &port))
        return NULL;
    struct ip_address address;
    struct host_name name;
    if (ip_address_parse(host, &address))
        return host_and_port(ip_address_text(&address).text, (uint16_t)port);
    if (!host_name_clean(host, &name) ||
        (may_be_login && !strchr(name.text, '.') && !host_name_is_local(name.text)))
        return NULL;
    return host_and_port(name.text, (uint16_t)port);
}

/* Their names are shown beside the lines, so only plain ones are taken. */
static int may_be_package(const struct dirent *entry)
{
    return (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) && entry->d_name[0] != '.' &&
           value_is_made_of(entry->d_name, "._-") && strlen(entry->d_name) <= MAX_FOLDER_NAME &&
           !value_is_one_of(entry->d_name, "node_modules vendor third_party target build dist");
}

static void list_folders(struct survey *survey)
{
    const char *workspace = survey->project->workspace;
    string_list_add(&survey->folders, workspace);
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(workspace, &entries, may_be_package, alphasort);
    for (int i = 0; i < count; i++) {
        if (i < MAX_FOLDERS)
            string_list_give(&survey->folders, path_join(workspace, entries[i]->d_name));
        free(entries[i]);
    }
}

static void note_exports(const struct setup_source *source, const struct buffer *text, void *data)
{
    struct survey *survey = data;
    for (const char *at = buffer_text(text); (at = strstr(at, "export "));) {
        at += strlen("export ");
        size_t size = strcspn(at, "= \t\r\n;");
        free(hash_table_put(&survey->exported, at, size, string_copy(source->path)));
    }
}

static int confine_survey(const struct buffer *input, int fd, struct error *error)
{
    return confine_reader(error);
}

/* The job is a copy of this process, so it can use the pointers in its input. */
static void run_proposers(const struct buffer *input, int fd, struct buffer *output)
{
    struct survey survey;
    memcpy(&survey, input->data, sizeof survey);
    environ = (char **)survey.env.environment;
    survey.findings = json_object_new_array();
    list_folders(&survey);
    survey_scan(&survey, setup_scan_shells, note_exports, &survey);
    for (size_t i = 0; i < COUNT_OF(proposers); i++)
        proposers[i](&survey);
    AUTO_JSON struct json_object *reply = json_object_new_object();
    json_object_object_add(reply, "findings", survey.findings);
    buffer_add_text(output, json_object_to_json_string(reply));
}

static const struct job_spec survey_job = {
    .process_name = "gatehouse-scan",
    .max_output = 16 << 20,
    .timeout_ms = 30 * 1000,
    .confine = confine_survey,
    .run = run_proposers,
};

int survey_run(const struct survey_subject *subject, struct json_object **findings,
               struct error *error)
{
    /* A job's own environment is wiped as it starts. */
    AUTO_STRINGS struct string_list environment = { 0 };
    for (char **variable = environ; *variable; variable++)
        string_list_add(&environment, *variable);
    struct survey survey = { subject->project, subject->policy, rulebook_lines(subject->rulebook),
                             .env = *rulebook_env(subject->rulebook) };
    survey.env.environment = environment.items;
    if (setup_needs_git_settings(rulebook_setup(subject->rulebook)) &&
        git_settings_read(subject->project->workspace, &survey.git, error) < 0)
        error_print(error);

    AUTO_BUFFER struct buffer output = { 0 };
    struct forked_job job =
        job_fork(&survey_job, &(struct buffer){ .data = (char *)&survey, .length = sizeof survey });
    int result = job_collect(&job, &output, error);
    git_settings_release(&survey.git);
    if (result < 0)
        return error_prefix(error, result, "cannot read the settings of this home and project");
    AUTO_JSON struct json_object *reply = json_parse_line(buffer_text(&output), output.length);
    *findings = json_object_get(json_get(reply, "findings", json_type_array));
    return *findings ? 0 : error_message(error, EIO, "the settings helper gave a bad reply");
}
