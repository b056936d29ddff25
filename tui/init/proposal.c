#include "tui/init/proposal.h"

#include "audit/undo/run_tool.h"
#include "policies/content/plain_values.h"
#include "policies/ip_network.h"
#include "policies/parse/parse_settings.h"
#include "policies/parse/tokens.h"
#include "policies/redact/redact.h"
#include "share/base/host_name.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/dropped_variables.h"
#include "supervisor/rules/environment.h"
#include "tui/client/request_warnings.h"

#include <ctype.h>
#include <fnmatch.h>

/* What a project's files may put before a person, who has to read it all. */
enum { MAX_PROJECT_LINE = 100, MAX_PROJECT_HOSTS = 8, MAX_PROJECT_LINES = 30, MAX_COMMENT = 300 };

/* No program takes these for code to load, a path or a server. */
static const char harmless_variables[] =
    "@(@(NODE|APP|RACK|RAILS|FLASK|MIX)_ENV|@(ASPNETCORE|DOTNET)_ENVIRONMENT|PORT|TZ|CI|"
    "?(FLASK_)DEBUG|LOG_LEVEL|RUST_@(LOG|BACKTRACE)|CGO_ENABLED|DJANGO_SETTINGS_MODULE|"
    "PYTHON@(UNBUFFERED|DONTWRITEBYTECODE))";

#define NOT_FOR_A_PROJECT "a project's file cannot ask for that"

struct vetting {
    const struct survey_subject *subject;
    struct request_warnings warnings;
    struct string_list environment; /* that a run gets now */
    struct hash_table known;        /* the lines in force, and those dealt with */
    size_t project_hosts;
    size_t project_lines;

    /* The line at hand. Its checks set item->left_out, or needless. */
    struct proposed_line *item;
    const struct policy_token *words; /* after `optional` */
    size_t count;
    bool needless;
};

static bool is_users(const struct vetting *vetting)
{
    return vetting->item->author == AUTHOR_USER;
}

static const char *host_fault(struct vetting *vetting, const struct request *request)
{
    enum file_author author = vetting->item->author;
    struct glob name;
    struct ip_network address;
    uint16_t port = 0;
    ip_endpoint_split(glob_of(request->target), &name, &port);
    AUTO_FREE char *host = glob_text(name);
    const char *domain = strrchr(host, '*');
    if (domain && (author != AUTHOR_USER || !domain[1] || !strchr(domain + 2, '.')))
        return "it covers too many hosts";
    if (author == AUTHOR_USER)
        return NULL;
    if (strchr("/@", *request->target) || !port)
        return NOT_FOR_A_PROJECT;
    bool is_address = ip_network_parse(name, &address);
    if (author == AUTHOR_CHECKOUT)
        return is_address && ip_network_is_local(&address) && !ip_network_is_loopback(&address)
                   ? "it is an inward address, and a run can add a remote"
                   : NULL;
    if (is_address || !strchr(host, '.') || host_name_is_local(host))
        return "a project's file can name only hosts on the internet, by name";
    if (port != 443 && port != 80 && port != 9418)
        return "a project's file can name only the ports of HTTP, HTTPS and git";
    if (request_warnings_have_credential(&vetting->warnings, request) ||
        policy_inspects(vetting->subject->policy, host))
        return "it would let a run act as you there, and none of your own files asks for it";
    return ++vetting->project_hosts > MAX_PROJECT_HOSTS ? "the project names too many hosts" : NULL;
}

static const char *path_fault(const struct vetting *vetting, const struct request *request)
{
    if (!is_users(vetting))
        return "a project's file cannot open what is outside the project";
    AUTO_FREE char *folder = memory_copy(request->target, strcspn(request->target, "*"));
    if (strchr(request->target, '*') && strchr(folder, '/'))
        *strrchr(folder, '/') = 0;
    return !*folder || policy_is_too_wide(vetting->subject->policy, folder)
               ? "it covers too many files"
               : NULL;
}

static void warn_of(struct vetting *vetting, const struct request *request)
{
    struct proposed_line *item = vetting->item;
    item->warning = item->warning ?: request_warnings_text(&vetting->warnings, request);
    AUTO_FREE char *host = string_copy(request->target);
    if (request->kind != KIND_CONNECT || !strchr(host, ':'))
        return;
    *strrchr(host, ':') = 0;
    if (!item->warning && !is_users(vetting) &&
        (host_name_is_loopback(host) || host_name_is_local(host)))
        item->warning = string_copy("This is a server on your machine.");
}

/* A path is visited again as it resolves. The line is needless only if every form is. */
static void check_request(const struct rule *rule, const struct request *request, void *data)
{
    struct vetting *vetting = data;
    struct proposed_line *item = vetting->item;
    struct decision now = policy_decide(vetting->subject->policy, request);
    bool decided = now.rule && !now.rule->shipped;
    if (item->left_out || now.verdict == VERDICT_ALLOW || decided)
        return;
    vetting->needless = false;
    if (now.verdict == VERDICT_DENY || now.sensitive)
        item->left_out = "it would lift a guard or a refusal";
    else if (request->kind == KIND_CONNECT)
        item->left_out = host_fault(vetting, request);
    else if (request->kind == KIND_READ || request->kind == KIND_WRITE)
        item->left_out = path_fault(vetting, request);
    else if (!is_users(vetting))
        item->left_out = NOT_FOR_A_PROJECT;
    if (!item->left_out)
        warn_of(vetting, request);
}

static void check_allow(struct vetting *vetting)
{
    struct line line = { .text = vetting->item->line, .origin = PROPOSED, .layer = LAYER_PROJECT };
    struct error ignored;
    vetting->needless = true;
    policy_each_allow(rulebook_env(vetting->subject->rulebook),
                      &(struct lines){ .items = &line, .count = 1 }, check_request, vetting,
                      &ignored);
}

static void check_guard(struct vetting *vetting)
{
    int kind = kind_parse(vetting->words[1].text);
    bool asks = verdict_parse(vetting->words[0].text) == VERDICT_ASK;
    if (!is_users(vetting) && asks &&
        (kind < 0 || policy_default(vetting->subject->policy, (enum kind)kind) == VERDICT_DENY))
        vetting->item->left_out = "it would ask about what is refused now";
}

/* Once the user has a rule of their own about the file, that stands. */
static void check_mask(struct vetting *vetting)
{
    const char *workspace = vetting->subject->project->workspace;
    AUTO_FREE char *written = path_clean(workspace, vetting->words[vetting->count - 1].text);
    AUTO_FREE char *real = io_real_path(written);
    struct request read = { KIND_READ, OP_READ, .target = real, .maskable = true,
                            .actor.kind = ACTOR_ANYONE };
    struct decision now = policy_decide(vetting->subject->policy, &read);
    vetting->needless = now.verdict != VERDICT_ASK || !now.by_content;
    if (!text_equal(written, real) || !path_within(real, workspace))
        vetting->item->left_out = "it is a symlink";
}

/* A project's file chooses the name, so a key that has no telling name or prefix must not pass. */
static bool has_random_word(const char *value)
{
    enum { MIN_LENGTH = 16 };
    size_t length = 0;
    bool has_digit = false;
    for (; *value && !(length >= MIN_LENGTH && has_digit); value++) {
        length = isalnum((unsigned char)*value) ? length + 1 : 0;
        has_digit = length && (has_digit || isdigit((unsigned char)*value));
    }
    return length >= MIN_LENGTH && has_digit;
}

static void check_variable(struct vetting *vetting)
{
    struct proposed_line *item = vetting->item;
    AUTO_FREE char *name = string_copy(vetting->words[1].text);
    char *value = name;
    strsep(&value, "=");
    const char *own = getenv(name);
    vetting->needless = environment_get(&vetting->environment, name) || (!value && !own);
    AUTO_FREE char *entry = string_format("%s=%s", name, own ?: "");
    AUTO_FREE char *redacted = redact_text(entry);
    bool may_be_credential = dropped_variables_suggests_credential(name) ||
                             !text_equal(entry, redacted) ||
                             (!is_users(vetting) && has_random_word(own ?: ""));
    if (vetting->count != 2 || !value_is_made_of(name, "_"))
        item->left_out = NOT_FOR_A_PROJECT;
    else if (!value && may_be_credential)
        item->left_out = "it may hold a credential; a `secret` line keeps that from a run";
    else if (value && (fnmatch(harmless_variables, name, FNM_EXTMATCH) != 0 ||
                       !value_is_made_of(value, "._-")))
        item->left_out = "a project's file can set only plain variables, such as NODE_ENV";
    /* The value may be a credential that has no telling form. */
    if (value && item->left_out) {
        free(item->line);
        item->line = string_format("env %s=...", name);
    }
}

static void check_port(struct vetting *vetting)
{
    const struct settings *settings = policy_settings(vetting->subject->policy);
    struct publish_setting ports = { 0 };
    parse_publish_ports(vetting->words[1].text, &ports);
    for (size_t i = 0; i < settings->published_count; i++)
        vetting->needless |=
            !settings->published[i].run_port || settings->published[i].run_port == ports.run_port;
    if (!ports.run_port || ports.host_port)
        vetting->item->left_out = NOT_FOR_A_PROJECT;
}

static void check_secret(struct vetting *vetting)
{
    const struct settings *settings = policy_settings(vetting->subject->policy);
    vetting->needless = !getenv(vetting->words[1].text);
    for (size_t i = 0; i < settings->secret_count; i++)
        vetting->needless |= text_equal(settings->secrets[i].name, vetting->words[1].text);
}

/* Only what git ignores is copied. */
static void check_copy(struct vetting *vetting)
{
    const char *workspace = vetting->subject->project->workspace, *path = vetting->words[1].text;
    const struct string_list *copies = &policy_settings(vetting->subject->policy)->copies;
    if (vetting->count != 2 || !value_is_made_of(path, "._-/") || strstr(path, "..")) {
        vetting->item->left_out = NOT_FOR_A_PROJECT;
        return;
    }
    const char *arguments[] = { "check-ignore", "-q", "--", path, NULL };
    AUTO_BUFFER struct buffer output = { 0 };
    vetting->needless =
        run_tool_git(workspace, workspace, arguments, NULL, &output, &(struct error){ "" }) != 0;
    for (size_t i = 0; i < copies->count; i++)
        vetting->needless |= fnmatch(copies->items[i], path, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
}

/* Once the user has a line of their own that starts with the same words, that stands. */
static void check_startup(struct vetting *vetting)
{
    const struct settings *settings = policy_settings(vetting->subject->policy);
    bool enters = vetting->count > 2 && text_equal(vetting->words[1].text, "cd");
    AUTO_FREE char *start =
        string_format("%s%s", enters ? "cd " : "", vetting->words[1 + enters].text);
    for (size_t i = 0; i < settings->startup_count; i++)
        vetting->needless |= text_starts(settings->startup[i].command, start);
    if (!propose_is_startup_line(vetting->item->line))
        vetting->item->left_out = NOT_FOR_A_PROJECT;
}

static void check_include(struct vetting *vetting)
{
    const struct settings *settings = policy_settings(vetting->subject->policy);
    for (size_t i = 0; i < settings->startup_count; i++)
        vetting->needless |= text_equal(settings->startup[i].name, vetting->words[1].text);
    if (vetting->item->author == AUTHOR_PROJECT && !propose_is_startup_line(vetting->item->line))
        vetting->item->left_out = NOT_FOR_A_PROJECT;
}

static const struct line_check {
    const char *keyword;
    enum file_author least_trusted; /* whose file may give such a line */
    void (*check)(struct vetting *vetting);
} line_checks[] = {
    { "allow", AUTHOR_PROJECT, check_allow },     { "ask", AUTHOR_PROJECT, check_guard },
    { "deny", AUTHOR_PROJECT, check_guard },      { "mask", AUTHOR_PROJECT, check_mask },
    { "env", AUTHOR_PROJECT, check_variable },    { "publish", AUTHOR_PROJECT, check_port },
    { "network", AUTHOR_PROJECT, NULL },          { "include", AUTHOR_PROJECT, check_include },
    { "model", AUTHOR_USER, check_allow },        { "secret", AUTHOR_USER, check_secret },
    { "copy", AUTHOR_PROJECT, check_copy },       { "setup", AUTHOR_PROJECT, check_startup },
    { "service", AUTHOR_PROJECT, check_startup },
};

static void check_kind(struct vetting *vetting)
{
    for (size_t i = 0; i < COUNT_OF(line_checks) && vetting->count > 1; i++) {
        const struct line_check *kind = &line_checks[i];
        if (!text_equal(kind->keyword, vetting->words[0].text) ||
            vetting->item->author > kind->least_trusted)
            continue;
        if (kind->check)
            kind->check(vetting);
        return;
    }
    vetting->item->left_out = NOT_FOR_A_PROJECT;
}

/* Padding could wrap on a terminal and pass for a line of its own, and a # for a reason. */
static bool is_plain(const struct proposed_line *item)
{
    const char *line = item->line;
    bool is_projects = item->author != AUTHOR_USER;
    AUTO_BUFFER struct buffer safe = { 0 };
    text_add_safe(&safe, line, strlen(line), is_projects);
    return text_equal(buffer_text(&safe), line) &&
           (!is_projects || (strlen(line) <= MAX_PROJECT_LINE && !strstr(line, "  ") &&
                             !strchr(line, '#') && !strstr(line, "$'")));
}

static bool has_credential(const struct tokens *tokens)
{
    AUTO_STRINGS struct string_list words = { 0 }, clean = { 0 };
    for (size_t i = 0; i < tokens->count; i++)
        string_list_add(&words, tokens->items[i].text);
    return redact_words(&words, &clean);
}

/* False if there is nothing to say about the line. */
static bool vet(struct vetting *vetting, struct proposed_line *item)
{
    if (hash_table_put(&vetting->known, item->line, strlen(item->line), vetting))
        return false;
    AUTO_TOKENS struct tokens tokens;
    struct error ignored;
    if (tokens_split(item->line, NULL, &tokens, &ignored) < 0 || !tokens.count)
        return false;
    size_t first = tokens_have(&tokens, 0, "optional");
    vetting->item = item;
    vetting->words = tokens.items + first;
    vetting->count = tokens.count - first;
    vetting->needless = false;
    check_kind(vetting);
    bool is_cut = text_ends(item->line, "=...");
    const char *hidden = !is_plain(item)                      ? "it is long or has odd characters"
                         : !is_cut && has_credential(&tokens) ? "it holds a credential"
                                                              : NULL;
    if (hidden) {
        item->left_out = hidden;
        free(TAKE(item->line));
    }
    if (!vetting->needless && !item->left_out && item->author != AUTHOR_USER &&
        ++vetting->project_lines > MAX_PROJECT_LINES)
        item->left_out = "the project's files give too many lines";
    return !vetting->needless;
}

/* The user's file may be a link into the workspace, or lie where runs can write. */
static enum file_author find_author(const struct survey_subject *subject,
                                    struct json_object *finding)
{
    int64_t claimed = json_get_int(finding, "author");
    if (claimed != AUTHOR_USER)
        return claimed == AUTHOR_CHECKOUT ? AUTHOR_CHECKOUT : AUTHOR_PROJECT;
    AUTO_FREE char *path = json_get_text(finding, "file");
    AUTO_FREE char *real = path ? io_real_path(path) : NULL;
    return real && (path_within(real, subject->project->workspace) ||
                    policy_anyone_can_write(subject->policy, real))
               ? AUTHOR_PROJECT
               : AUTHOR_USER;
}

static char *safe_comment(const char *text)
{
    if (!text)
        return NULL;
    struct buffer safe = { 0 };
    text_add_safe(&safe, text, strnlen(text, MAX_COMMENT), true);
    buffer_add_text(&safe, strlen(text) > MAX_COMMENT ? "..." : "");
    return buffer_take(&safe);
}

static char *show_path(const struct project *project, const char *path)
{
    AUTO_FREE char *shown = !path ? NULL
                            : path_within(path, project->workspace)
                                ? string_format(".%s", path + strlen(project->workspace))
                                : path_abbreviate(path, project->home);
    return safe_comment(shown);
}

static void item_release(struct proposed_line *item)
{
    free(item->line);
    free(item->reason);
    free(item->file);
    free(item->warning);
}

static void add_finding(struct vetting *vetting, struct json_object *finding,
                        enum file_author author, struct proposal *proposal)
{
    AUTO_FREE char *path = json_get_text(finding, "file");
    AUTO_FREE char *reason = json_get_text(finding, "reason");
    struct proposed_line item = { json_get_text(finding, "line"), safe_comment(reason ?: ""),
                                  show_path(vetting->subject->project, path),
                                  json_get_text(finding, "warning"), .author = author };
    if (item.line && !vet(vetting, &item)) {
        item_release(&item);
        return;
    }
    AUTO_FREE char *warning = TAKE(item.warning);
    item.warning = item.left_out ? NULL : safe_comment(warning);
    proposal->items = memory_resize(proposal->items, proposal->count + 1, sizeof item);
    proposal->items[proposal->count++] = item;
}

int proposal_make(const struct survey_subject *subject, struct proposal *proposal,
                  struct error *error)
{
    AUTO_JSON struct json_object *findings = NULL;
    int result = survey_run(subject, &findings, error);
    if (result < 0)
        return result;
    struct vetting vetting = { .subject = subject };
    request_warnings_open(&vetting.warnings, subject->rulebook, subject->policy);
    environment_build(policy_settings(subject->policy), &(struct string_list){ 0 }, environ,
                      &vetting.environment, NULL);
    const struct line *line;
    for (size_t i = 0; (line = policy_line_at(subject->policy, i)); i++)
        hash_table_put(&vetting.known, line->text, strlen(line->text), &vetting);

    /* Where two files give the same line, the more trusted one counts. */
    for (enum file_author author = AUTHOR_USER; author <= AUTHOR_PROJECT; author++) {
        for (size_t i = 0; i < json_object_array_length(findings); i++) {
            struct json_object *finding = json_object_array_get_idx(findings, i);
            if (find_author(subject, finding) == author)
                add_finding(&vetting, finding, author, proposal);
        }
    }
    request_warnings_release(&vetting.warnings);
    string_list_release(&vetting.environment);
    hash_table_release(&vetting.known, NULL);
    return 0;
}

void proposal_release(struct proposal *proposal)
{
    for (size_t i = 0; i < proposal->count; i++)
        item_release(&proposal->items[i]);
    free(proposal->items);
}
