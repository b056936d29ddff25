/* propose_packages.c - the hosts that the project's packages come from, as the user's settings and
 * the project's settings and lock files name them. No registry is built in.
 *
 * These files have a dozen formats, but in each a URL follows a key that says what it is for. So
 * URLs are found by their form, and judged by the word before them. */
#include "tui/init/proposer.h"

#include "policies/content/plain_values.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <ctype.h>

enum { MAX_KEY = 100, MAX_FILES = 8 };

#define NPM_KEYS "registry @* npmregistryserver"
#define PIP_KEYS "index-url extra-index-url find-links index_url extra_index_url"
#define UV_KEYS "url index-url extra-index-url git"

struct package_file {
    const char *names; /* separated by spaces; $NAME is a variable */
    const char *keys;  /* for value_is_one_of, in lower case */
    const char *from;  /* if set, only the text from there to `until` counts */
    const char *until;
};

static const struct ecosystem {
    const char *name;
    const char *manifests; /* the project uses it if it has one of these */
    struct package_file users[MAX_FILES];
    struct package_file projects[MAX_FILES];
} ecosystems[] = {
#define FILES(file_names, file_keys)                                                               \
    {                                                                                              \
        .names = (file_names), .keys = (file_keys)                                                 \
    }
    { "npm",
      "package.json",
      { FILES("$npm_config_registry $NPM_CONFIG_REGISTRY $YARN_NPM_REGISTRY_SERVER", "*"),
        FILES(".npmrc .config/pnpm/rc .yarnrc .yarnrc.yml", NPM_KEYS),
        FILES(".bunfig.toml", "registry url") },
      { FILES(".npmrc .yarnrc .yarnrc.yml", NPM_KEYS), FILES("bunfig.toml", "registry url"),
        FILES("package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml",
              "resolved tarball repo") } },
    { "Python",
      "pyproject.toml requirements.txt setup.py Pipfile",
      { FILES("$PIP_INDEX_URL $PIP_EXTRA_INDEX_URL $UV_INDEX_URL $UV_DEFAULT_INDEX", "*"),
        FILES(".config/pip/pip.conf .pip/pip.conf /etc/pip.conf", PIP_KEYS),
        FILES(".config/uv/uv.toml", UV_KEYS) },
      { FILES("requirements.txt requirements-dev.txt", "*"),
        FILES("pyproject.toml uv.toml Pipfile", UV_KEYS),
        FILES("uv.lock poetry.lock pdm.lock Pipfile.lock", "registry url git") } },
    { "Cargo",
      "Cargo.toml",
      { FILES(".cargo/config.toml .cargo/config", "index registry") },
      { FILES(".cargo/config.toml", "index registry"), FILES("Cargo.lock", "source"),
        FILES("Cargo.toml", "git") } },
    { "Go", "go.mod", { FILES("$GOPROXY", "*"), FILES(".config/go/env", "goproxy") }, { { 0 } } },
    { "Ruby",
      "Gemfile",
      { FILES(".bundle/config", "bundle_mirror*") },
      { FILES("Gemfile Gemfile.lock", "source remote git") } },
    { "Java",
      "pom.xml build.gradle build.gradle.kts",
      { FILES(".m2/settings.xml", "url") },
      { { "pom.xml", "url", "<repositories>", "</repositories>" },
        FILES("gradle/wrapper/gradle-wrapper.properties .mvn/wrapper/maven-wrapper.properties",
              "distributionurl") } },
#undef FILES
};

struct package_survey {
    struct survey *survey;
    const struct ecosystem *ecosystem;
    struct string_list folders; /* that have a manifest */
    bool has_registry;          /* a file names the one that most packages come from */
};

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || (byte && strchr("_-@:/.", byte));
}

/* The word before a URL, in lower case. *end is where it ends. */
static char *key_before(const char *text, const char *url, const char **end)
{
    const char *at = url;
    while (at > text && strchr(" \t\r\n\"'=:[(>,|", at[-1]))
        at--;
    *end = at;
    while (at > text && *end - at < MAX_KEY && is_word_byte(at[-1]))
        at--;
    char *key = memory_copy(at, (size_t)(*end - at));
    for (char *letter = key; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return key;
}

/* The user's registry for an npm scope matters only to a project that has such a package. */
static bool uses_scope(const struct package_survey *packages, const char *key)
{
    static const char *const names[] = { "package.json", "package-lock.json", "yarn.lock",
                                         "pnpm-lock.yaml", "bun.lock" };
    AUTO_FREE char *scope = string_format("%.*s/", (int)strcspn(key, ":"), key);
    for (size_t i = 0; i < packages->folders.count * COUNT_OF(names); i++) {
        AUTO_SURVEYED struct surveyed_file file = { 0 };
        if (survey_read(packages->survey, packages->folders.items[i / COUNT_OF(names)],
                        names[i % COUNT_OF(names)], &file) &&
            strstr(buffer_text(&file.text), scope))
            return true;
    }
    return false;
}

/* npm puts a variable into a line such as //HOST/:_authToken=${NAME}. A run has no such variable,
 * unless a `secret` line gives it one. */
static void add_token_variables(struct survey *survey, const struct surveyed_file *file,
                                const char *endpoint)
{
    static const char assignment[] = ":_authToken";
    AUTO_FREE char *copy = string_copy(buffer_text(&file->text));
    for (char *rest = copy, *entry; (entry = strsep(&rest, "\r\n"));) {
        entry += strspn(entry, " \t");
        char *name = text_starts(entry, "//") ? strstr(entry, assignment) : NULL;
        if (!name)
            continue;
        *name = 0;
        name += strlen(assignment);
        name += strspn(name, " \t=\"'");
        if (!text_starts(name, "${"))
            continue;
        name += strlen("${");
        name[strcspn(name, "}?")] = 0;
        AUTO_FREE char *url = string_format("https:%s", entry);
        AUTO_FREE char *owner = survey_url_endpoint(url);
        if (!text_equal(owner, endpoint) || !value_is_made_of(name, "_") || !getenv(name))
            continue;
        *strrchr(owner, ':') = 0;
        AUTO_FREE char *line = string_format("secret %s %s", name, owner);
        survey_add(survey, file, line, "npm's token for that registry, which a run never sees",
                   "A run can act as you there, and does not start without the variable.");
    }
}

static void add_url(struct package_survey *packages, const struct surveyed_file *file,
                    const char *key, const char *url)
{
    /* That form is only the registry's identity in Cargo.lock. Cargo fetches from elsewhere. */
    AUTO_FREE char *endpoint = text_starts(url, "registry+") ? NULL : survey_url_endpoint(url);
    bool is_scoped = key[0] == '@' && key[1];
    bool is_users = file->author == AUTHOR_USER;
    if (!endpoint || (is_scoped && is_users && !uses_scope(packages, key)))
        return;
    packages->has_registry |=
        !is_scoped && !text_starts(url, "git") && !value_is_one_of(key, "@ git distributionurl");
    AUTO_FREE char *reason = string_format("%s packages", packages->ecosystem->name);
    survey_add_host(packages->survey, file, endpoint, reason);
    if (is_users)
        add_token_variables(packages->survey, file, endpoint);
}

/* Where a line's comment starts, or its end. Within a URL, # and ; start none. */
static const char *find_comment(const char *line, const char *end)
{
    const char *at = line;
    while (at < end && !(strchr("#;", *at) && (at == line || strchr(" \t\"'", at[-1]))))
        at++;
    return at;
}

static void blank_xml_comments(char *text)
{
    for (char *end; (text = strstr(text, "<!--")) && (end = strstr(text, "-->")); text = end)
        memset(text, ' ', (size_t)(end - text) + strlen("-->"));
}

/* Blanks comments, and tables of links such as [project.urls]. Java's properties escape a colon. */
static char *remove_prose(const char *text)
{
    struct buffer kept = { 0 };
    bool in_links = false;
    for (const char *end; *text; text = end + !!*end) {
        end = strchrnul(text, '\n');
        text += strspn(text, " \t");
        size_t size = (size_t)(end - text);
        if (*text == '[')
            in_links = memmem(text, size, "urls]", strlen("urls]"));
        const char *last = in_links ? text : find_comment(text, end);
        for (const char *at = text; at < last; at++)
            if (!text_starts(at, "\\:"))
                buffer_add_byte(&kept, *at);
        buffer_add_byte(&kept, '\n');
    }
    return buffer_take(&kept);
}

static void add_urls(struct package_survey *packages, const struct package_file *format,
                     const struct surveyed_file *file)
{
    AUTO_FREE char *raw = string_copy(buffer_text(&file->text));
    blank_xml_comments(raw);
    AUTO_FREE char *whole = remove_prose(raw);
    char *text = format->from ? strstr(whole, format->from) : whole;
    char *until = text && format->until ? strstr(text, format->until) : NULL;
    if (until)
        *until = 0;
    const char *list_end = NULL; /* of the last URL that counted; a list may go on after it */
    for (const char *at = text; at && (at = strstr(at, "://"));
         at += strcspn(at, " \t\r\n\"',|<")) {
        const char *url = at, *key_end;
        while (url > text && (isalpha((unsigned char)url[-1]) || url[-1] == '+'))
            url--;
        AUTO_FREE char *key = key_before(text, url, &key_end);
        if (key_end != list_end && !value_is_one_of(key, format->keys))
            continue;
        add_url(packages, file, key, url);
        list_end = at + strcspn(at, " \t\r\n\"',|<");
    }
}

static void add_variable(struct package_survey *packages, const struct package_file *format,
                         const char *name)
{
    AUTO_SURVEYED struct surveyed_file file = { 0 };
    if (!survey_read_variable(packages->survey, name, &file))
        return;
    AUTO_FREE char *line = string_format("env %s", name);
    AUTO_FREE char *reason =
        string_format("where %s packages come from", packages->ecosystem->name);
    add_urls(packages, format, &file);
    survey_add(packages->survey, &file, line, reason, NULL);
}

static void add_files(struct package_survey *packages, const char *folder,
                      const struct package_file *formats)
{
    for (const struct package_file *format = formats; format->names; format++) {
        AUTO_FREE char *names = string_copy(format->names);
        for (char *rest = names, *name; (name = strsep(&rest, " "));) {
            AUTO_SURVEYED struct surveyed_file file = { 0 };
            bool absolute = *name == '/';
            if (*name == '$')
                add_variable(packages, format, name + 1);
            else if (survey_read(packages->survey, absolute ? "/" : folder, name + absolute, &file))
                add_urls(packages, format, &file);
        }
    }
}

/* The first that the folder has, or NULL. The caller frees it. */
static char *find_manifest(const struct ecosystem *ecosystem, const char *folder)
{
    AUTO_FREE char *names = string_copy(ecosystem->manifests);
    for (char *rest = names, *name; (name = strsep(&rest, " "));) {
        AUTO_FREE char *path = path_join(folder, name);
        if (access(path, F_OK) == 0)
            return TAKE(path);
    }
    return NULL;
}

static void add_ecosystem(struct survey *survey, const struct ecosystem *ecosystem)
{
    struct package_survey packages = { survey, .ecosystem = ecosystem };
    AUTO_SURVEYED struct surveyed_file first = { .author = AUTHOR_PROJECT };
    for (size_t i = 0; i < survey->folders.count; i++) {
        AUTO_FREE char *manifest = find_manifest(ecosystem, survey->folders.items[i]);
        if (manifest)
            string_list_add(&packages.folders, survey->folders.items[i]);
        first.path = first.path ?: TAKE(manifest);
    }
    if (!first.path)
        return;
    add_files(&packages, survey->project->home, ecosystem->users);
    for (size_t i = 0; i < packages.folders.count; i++)
        add_files(&packages, packages.folders.items[i], ecosystem->projects);
    if (!packages.has_registry)
        survey_add(survey, &first, NULL,
                   "no file names its registry; allow that host when a run asks about it", NULL);
    string_list_release(&packages.folders);
}

void propose_packages(struct survey *survey)
{
    for (size_t i = 0; i < COUNT_OF(ecosystems); i++)
        add_ecosystem(survey, &ecosystems[i]);
}
