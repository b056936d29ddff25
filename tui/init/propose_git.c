/* propose_git.c - the hosts of remotes and submodules, and the key agent that git needs. */
#include "tui/init/proposer.h"

#include "policies/content/git_config.h"
#include "policies/content/plain_values.h"
#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/signing.h"

#include <fnmatch.h>

enum { MAX_REMOTE_NAME = 30, MAX_URLS = 1000 };

struct git_survey {
    struct survey *survey;
    struct string_list rewrites; /* for each url.BASE.insteadOf, its value and then the base */
    char *signing_file;          /* the user's last file with a setting for signatures */
    struct surveyed_file ssh_config;
    size_t urls;
};

/* A repository's own configuration may include a file that came with the clone. */
static enum file_author author_of(const struct survey *survey, const struct setup_source *source)
{
    if (!source->in_project)
        return AUTHOR_USER;
    AUTO_FREE char *folder = path_parent(source->path);
    bool is_own = !source->named_by && text_equal(folder, survey->project->git_common_dir);
    return is_own ? AUTHOR_CHECKOUT : AUTHOR_PROJECT;
}

static void take_settings(const struct setup_source *source, const struct buffer *text, void *data)
{
    struct git_survey *git = data;
    AUTO_GIT_CONFIG struct git_config config = { 0 };
    enum file_author author = author_of(git->survey, source);
    if (author != AUTHOR_PROJECT)
        git_config_parse(text, &config);
    for (size_t i = 0; i < config.count; i++) {
        const struct git_setting *setting = &config.items[i];
        if (git_setting_is(setting, "url.*.insteadof") && setting->value) {
            string_list_add(&git->rewrites, setting->value);
            string_list_add(&git->rewrites, setting->subsection);
        } else if (git_setting_is(setting, "commit.gpgsign") && author == AUTHOR_USER) {
            free(git->signing_file);
            git->signing_file = string_copy(source->path);
        }
    }
}

/* As in git, the longest match counts. */
static char *rewrite_url(const struct git_survey *git, const char *url)
{
    const char *base = "";
    size_t longest = 0;
    for (size_t i = 0; i < git->rewrites.count; i += 2) {
        const char *start = git->rewrites.items[i];
        if (strlen(start) > longest && text_starts(url, start)) {
            longest = strlen(start);
            base = git->rewrites.items[i + 1];
        }
    }
    return string_format("%s%s", base, url + longest);
}

static bool ssh_patterns_match(char *patterns, const char *host)
{
    bool matches = false;
    for (char *pattern; (pattern = strsep(&patterns, " \t"));) {
        bool negated = *pattern == '!';
        if (fnmatch(pattern + negated, host, FNM_CASEFOLD) != 0)
            continue;
        if (negated)
            return false;
        matches = true;
    }
    return matches;
}

/* The first value that ssh's configuration has for that host, or NULL. */
static char *ssh_option(const struct git_survey *git, const char *host, const char *option)
{
    AUTO_FREE char *copy = string_copy(buffer_text(&git->ssh_config.text));
    bool applies = true;
    for (char *rest = copy, *value; (value = strsep(&rest, "\r\n"));) {
        value += strspn(value, " \t");
        const char *keyword = strsep(&value, " \t=");
        if (!value)
            continue;
        value += strspn(value, " \t=\"");
        if (strcasecmp(keyword, "host") == 0)
            applies = ssh_patterns_match(value, host);
        else if (strcasecmp(keyword, "match") == 0)
            applies = false;
        else if (applies && strcasecmp(keyword, option) == 0)
            return memory_copy(value, strcspn(value, " \t\""));
    }
    return NULL;
}

/* For ssh://[USER@]HOST[:PORT]/PATH and [USER@]HOST:PATH; NULL for any other URL. */
static char *ssh_endpoint(const struct git_survey *git, const char *url)
{
    const char *scheme_end = strstr(url, "://");
    if (scheme_end ? !value_is_one_of(url, "ssh://* git+ssh://*")
                   : url[strcspn(url, ":/")] != ':' || strstr(url, "::"))
        return NULL;
    const char *start = scheme_end ? scheme_end + strlen("://") : url;
    AUTO_FREE char *authority = memory_copy(start, strcspn(start, scheme_end ? "/" : ":"));
    char *port = strrchr(authority, '@') ? strrchr(authority, '@') + 1 : authority;
    const char *host = *port == '[' ? TAKE(port) : strsep(&port, ":");
    AUTO_FREE char *real_host = ssh_option(git, host, "hostname");
    AUTO_FREE char *usual_port = ssh_option(git, host, "port");
    const char *number = port ?: usual_port;
    AUTO_FREE char *plain =
        string_format("ssh://%s%s%s", real_host ?: host, number ? ":" : "", number ?: "");
    return survey_url_endpoint(plain);
}

static void add_url(struct git_survey *git, const struct surveyed_file *file,
                    const struct git_setting *setting)
{
    const char *name = setting->subsection;
    bool is_plain = value_is_made_of(name, "._-/") && strlen(name) <= MAX_REMOTE_NAME;
    AUTO_FREE char *reason =
        string_format("git's %s%s%s", setting->section, is_plain ? " " : "", is_plain ? name : "");
    AUTO_FREE char *url = rewrite_url(git, setting->value);
    AUTO_FREE char *over_ssh = ssh_endpoint(git, url);
    AUTO_FREE char *endpoint = over_ssh ? string_copy(over_ssh) : survey_url_endpoint(url);
    if (endpoint)
        survey_add_host(git->survey, file, endpoint, reason);
    if (over_ssh && getenv("SSH_AUTH_SOCK"))
        survey_add(
            git->survey, file, "include git-ssh", "git over ssh, through your ssh agent",
            "A run can log in with each of the agent's keys, on the hosts that are allowed.");
}

static void take_urls(const struct setup_source *source, const struct buffer *text, void *data)
{
    struct git_survey *git = data;
    const struct project *project = git->survey->project;
    AUTO_FREE char *real = realpath(source->path, NULL);
    if (!source->in_project || !real ||
        !(path_within(real, project->workspace) ||
          (project->git_common_dir && path_within(real, project->git_common_dir))))
        return;
    struct surveyed_file file = { (char *)source->path, .author = author_of(git->survey, source) };
    bool lists_modules = text_equal(path_name(source->path), ".gitmodules");
    AUTO_GIT_CONFIG struct git_config config = { 0 };
    git_config_parse(text, &config);
    for (size_t i = 0; i < config.count && git->urls < MAX_URLS; i++) {
        const struct git_setting *setting = &config.items[i];
        bool is_url = lists_modules ? git_setting_is(setting, "submodule.*.url")
                                    : git_setting_is(setting, "remote.*.url") ||
                                          git_setting_is(setting, "remote.*.pushurl");
        if (is_url && setting->value) {
            git->urls++;
            add_url(git, &file, setting);
        }
    }
}

/* Where GnuPG puts it, unless it has another home. */
static char *gpg_socket_line(const struct survey *survey)
{
    AUTO_FREE char *runtime = string_format("/run/user/%u", geteuid());
    AUTO_FREE char *socket = access(runtime, F_OK) == 0
                                 ? path_join(runtime, "gnupg/S.gpg-agent.extra")
                                 : path_join(survey->project->home, ".gnupg/S.gpg-agent.extra");
    struct buffer line = { 0 };
    buffer_add_text(&line, "allow connect ");
    token_quote_path(&line, socket, survey->project->home);
    return buffer_take(&line);
}

static void add_signing(const struct git_survey *git)
{
    struct survey *survey = git->survey;
    if (!git->signing_file || !signing_is_default(&survey->git))
        return;
    AUTO_FREE char *line = NULL;
    if (signing_uses_gpg(&survey->git) && !getenv("GNUPGHOME"))
        line = gpg_socket_line(survey);
    else if (text_equal(git_settings_value(&survey->git, "gpg.format"), "ssh"))
        line = string_copy("optional allow connect $SSH_AUTH_SOCK");
    if (line)
        survey_add(survey, &(struct surveyed_file){ .path = git->signing_file }, line,
                   "you sign your commits", NULL);
}

void propose_git(struct survey *survey)
{
    struct git_survey git = { .survey = survey };
    survey_read(survey, survey->project->home, ".ssh/config", &git.ssh_config);
    survey_scan(survey, setup_scan_git, take_settings, &git);
    survey_scan(survey, setup_scan_git, take_urls, &git);
    add_signing(&git);
    surveyed_file_release(&git.ssh_config);
    string_list_release(&git.rewrites);
    free(git.signing_file);
}
