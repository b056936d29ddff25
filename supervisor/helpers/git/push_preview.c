#include "supervisor/helpers/git/push_preview.h"

#include "policies/content/plain_values.h"
#include "policies/redact/redact.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/text.h"

enum {
    MAX_REFS = 20,
    MAX_COMPARED_REFS = 100,
    MAX_COMMITS = 30,
    MAX_FILES = 30,
    MAX_LINE_BYTES = 200
};

#define HEADS "refs/heads/"
#define TAGS "refs/tags/"

struct push {
    struct git_command *git;
    bool force, all, tags, mirror, deletes, prunes, dry_run, follows_tags;
    const char *receiver; /* --receive-pack */
    const char *remote;
    const char *branch; /* that is checked out, or "" */
    struct string_list refspecs;

    struct buffer *preview;
    struct string_list sources; /* the ids that are pushed */
    size_t refs, forced_refs, deleted_refs;
    long dropped; /* commits that the remote would lose */
};

/* git takes any start of a long name that is not ambiguous. */
static bool is_option(const char *word, const char *name)
{
    size_t length = strcspn(word, "=");
    return length > strlen("--") && strncmp(word, name, length) == 0;
}

static char *const *read_long_option(struct push *push, char *const *word)
{
    const char *ignored;
    const struct {
        const char *name;
        bool *flag;
        const char **value;
    } options[] = {
        { "--force-with-lease", .flag = &push->force },
        { "--all", .flag = &push->all },
        { "--branches", .flag = &push->all },
        { "--tags", .flag = &push->tags },
        { "--follow-tags", .flag = &push->follows_tags },
        { "--mirror", .flag = &push->mirror },
        { "--delete", .flag = &push->deletes },
        { "--prune", .flag = &push->prunes },
        { "--dry-run", .flag = &push->dry_run },
        { "--repo", .value = &push->remote },
        { "--receive-pack", .value = &push->receiver },
        { "--exec", .value = &push->receiver },
        { "--push-option", .value = &ignored },
        { "--recurse-submodules", .value = &ignored },
    };
    /* Other negations are left out, which can only overstate the push. */
    if (is_option(*word, "--no-dry-run"))
        push->dry_run = false;
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (!is_option(*word, options[i].name))
            continue;
        if (options[i].flag)
            *options[i].flag = true;
        const char *equals = strchr(*word, '=');
        if (options[i].value && (equals || word[1]))
            *options[i].value = equals ? equals + 1 : *++word;
        break;
    }
    return word;
}

static char *const *read_letters(struct push *push, char *const *word)
{
    size_t count = strcspn(*word, "o");
    push->force |= memchr(*word, 'f', count) != NULL;
    push->deletes |= memchr(*word, 'd', count) != NULL;
    push->dry_run |= memchr(*word, 'n', count) != NULL;
    return word + (text_equal(*word + count, "o") && word[1]);
}

static void read_words(struct push *push, char *const *word)
{
    const char *remote = NULL;
    for (bool options_ended = false; *word; word++) {
        bool is_operand = options_ended || **word != '-' || !(*word)[1];
        if (is_operand && !remote)
            remote = *word;
        else if (is_operand)
            string_list_add(&push->refspecs, *word);
        else if (value_is_one_of(*word, "-- --end-of-options"))
            options_ended = true;
        else
            word = (*word)[1] == '-' ? read_long_option(push, word) : read_letters(push, word);
    }
    push->remote = remote ?: push->remote;
}

/* Asking git. */

static struct string_list ask_lines(struct push *push, const char *const *words,
                                    const struct string_list *more)
{
    AUTO_BUFFER struct buffer output = { 0 };
    struct string_list lines = { 0 };
    if (git_try(push->git, words, more, &output))
        for (char *rest = output.data, *line; (line = strsep(&rest, "\n"));)
            if (*line)
                string_list_add(&lines, line);
    return lines;
}

/* The last line, or NULL. */
static const char *ask(struct push *push, const char *const *words)
{
    struct string_list lines = ask_lines(push, words, NULL);
    return lines.count ? lines.items[lines.count - 1] : NULL;
}

static const char *setting(struct push *push, const char *section, const char *name,
                           const char *key)
{
    AUTO_FREE char *whole = string_format("%s.%s.%s", section, name, key);
    return ask(push, GIT_WORDS("config", "--get", whole));
}

static const char *find_id(struct push *push, const char *revision)
{
    return ask(push, GIT_WORDS("rev-parse", "-q", "--verify", "--end-of-options", revision));
}

static void add_line(struct push *push, const char *mark, const char *text)
{
    buffer_add_text(push->preview, mark);
    text_add_safe(push->preview, text, strnlen(text, MAX_LINE_BYTES), false);
    buffer_add_text(push->preview, strlen(text) > MAX_LINE_BYTES ? "...\n" : "\n");
}

static long count_commits(struct push *push, const struct string_list *range)
{
    AUTO_BUFFER struct buffer output = { 0 };
    git_must(push->git, GIT_WORDS("rev-list", "--count"), range, &output);
    return strtol(buffer_text(&output), NULL, 10);
}

static void list_commits(struct push *push, const char *mark, const struct string_list *range,
                         long count)
{
    AUTO_FREE char *limit = string_format("-%d", MAX_COMMITS);
    AUTO_STRINGS struct string_list lines =
        ask_lines(push, GIT_WORDS("log", limit, "--format=%h %s"), range);
    for (size_t i = 0; i < lines.count; i++)
        add_line(push, mark, lines.items[i]);
    if (count > MAX_COMMITS)
        buffer_add_format(push->preview, "! and %ld more commits\n", count - MAX_COMMITS);
}

/* The commits that the remote has on no branch, of those that lead to these ids. */
static struct string_list new_to_remote(const struct push *push, const struct string_list *ids)
{
    struct string_list range = { 0 };
    string_list_add_all(&range, ids);
    string_list_add(&range, "--not");
    string_list_give(&range, string_format("--remotes=%s/*", push->remote));
    string_list_add(&range, "--");
    return range;
}

/* The commits that lead to an id, and not to another, which may be NULL. */
static struct string_list only_in(const char *id, const char *other)
{
    struct string_list range = { 0 };
    string_list_add(&range, id);
    if (other)
        string_list_give(&range, string_format("^%s", other));
    string_list_add(&range, "--");
    return range;
}

/* What is pushed. */

static const char *short_name(const char *ref)
{
    return ref + (text_starts(ref, HEADS) ? strlen(HEADS) : 0);
}

/* Where the remote's branch was at the last fetch, or NULL. */
static const char *find_fetched(struct push *push, const char *destination)
{
    AUTO_FREE char *tracking =
        string_format("refs/remotes/%s/%s", push->remote, short_name(destination));
    return find_id(push, tracking);
}

static void add_heading(struct push *push, const char *destination, const char *note)
{
    AUTO_FREE char *heading = string_format("%s: %s", note, short_name(destination));
    add_line(push, "# ", heading);
}

static void add_deletion(struct push *push, const char *destination)
{
    push->deleted_refs++;
    if (push->refs++ < MAX_REFS)
        add_heading(push, destination, "DELETES");
}

static void add_update(struct push *push, const char *id, const char *destination, bool forced)
{
    push->forced_refs += forced;
    string_list_add(&push->sources, id);
    /* What a forced ref destroys matters even where there is no room to list it. */
    if (push->refs++ >= (forced ? MAX_COMPARED_REFS : MAX_REFS))
        return;
    const char *fetched = find_fetched(push, destination);
    AUTO_STRINGS struct string_list tip = { 0 };
    string_list_add(&tip, id);
    AUTO_STRINGS struct string_list added =
        fetched ? only_in(id, fetched) : new_to_remote(push, &tip);
    AUTO_STRINGS struct string_list dropped = only_in(fetched ?: id, id);
    long adds = count_commits(push, &added), drops = count_commits(push, &dropped);
    push->dropped += forced ? drops : 0;
    if (push->refs > MAX_REFS)
        return;
    add_heading(push, destination,
                drops ? forced ? "FORCES" : "is behind, and will be rejected"
                : text_starts(destination, TAGS) ? "sends a tag"
                : !fetched                       ? "sends a branch that the last fetch did not see"
                : adds                           ? "adds to"
                                                 : "has nothing new for");
    if (drops && forced)
        list_commits(push, "-", &dropped, drops);
    if (adds)
        list_commits(push, "+", &added, adds);
}

/* The name that the refspec FROM:TO gives a ref, or NULL if it does not match. Each side may have
 * one star. */
static char *map_ref(const char *from, const char *to, const char *ref)
{
    const char *star = strchr(from, '*'), *to_star = strchr(to, '*');
    if (!star || !to_star)
        return text_equal(short_name(from), short_name(ref)) ? string_copy(to) : NULL;
    size_t before = (size_t)(star - from), fixed = strlen(from) - 1;
    if (strlen(ref) < fixed || strncmp(ref, from, before) != 0 || !text_ends(ref, star + 1))
        return NULL;
    return string_format("%.*s%.*s%s", (int)(to_star - to), to, (int)(strlen(ref) - fixed),
                         ref + before, to_star + 1);
}

static void add_pattern(struct push *push, const char *source, const char *destination, bool forced,
                        bool only_fetched)
{
    AUTO_STRINGS struct string_list refs =
        ask_lines(push, GIT_WORDS("for-each-ref", "--format=%(objectname) %(refname)"), NULL);
    for (size_t i = 0; i < refs.count; i++) {
        char *ref = refs.items[i], *id = strsep(&ref, " ");
        AUTO_FREE char *name = ref ? map_ref(source, destination, ref) : NULL;
        if (name && (!only_fetched || find_fetched(push, name)))
            add_update(push, id, name, forced);
    }
}

static void add_refspec(struct push *push, const char *refspec)
{
    bool forced = push->force || *refspec == '+';
    AUTO_FREE char *source = string_copy(refspec + (*refspec == '+'));
    char *colon = strrchr(source, ':');
    const char *destination = colon ? colon + 1 : source;
    if (colon)
        *colon = '\0';
    if (*source == '^')
        return;
    if (!*source && !*destination) {
        add_pattern(push, HEADS "*", HEADS "*", forced, true);
    } else if (push->deletes || !*source) {
        add_deletion(push, destination);
    } else if (strchr(source, '*')) {
        add_pattern(push, source, destination, forced, false);
    } else {
        const char *full = colon ? NULL
                                 : ask(push, GIT_WORDS("rev-parse", "--symbolic-full-name", "-q",
                                                       "--verify", "--end-of-options", source));
        const char *id = find_id(push, source);
        push->git->failed |= !id;
        if (id)
            add_update(push, id, full ?: destination, forced);
    }
}

static void add_default_refspecs(struct push *push)
{
    AUTO_FREE char *key = string_format("remote.%s.push", push->remote);
    push->refspecs = ask_lines(push, GIT_WORDS("config", "--get-all", key), NULL);
    const char *mode = ask(push, GIT_WORDS("config", "--get", "push.default"));
    const char *upstream = value_is_one_of(mode, "upstream tracking")
                               ? setting(push, "branch", push->branch, "merge")
                               : NULL;
    if (!push->refspecs.count)
        string_list_give(&push->refspecs,
                         upstream ? string_format("HEAD:%s", upstream)
                                  : string_copy(text_equal(mode, "matching") ? ":" : "HEAD"));
}

/* A setting can make `git push origin topic` force, or go to another branch. */
static char *map_refspec(struct push *push, const char *word)
{
    AUTO_FREE char *key = string_format("remote.%s.push", push->remote);
    AUTO_FREE char *ref = string_format(HEADS "%s", short_name(word));
    if (push->deletes || strpbrk(word, ":+*") || !find_id(push, ref))
        return string_copy(word);
    AUTO_STRINGS struct string_list maps =
        ask_lines(push, GIT_WORDS("config", "--get-all", key), NULL);
    for (size_t i = 0; i < maps.count; i++) {
        bool forced = *maps.items[i] == '+';
        char *to = maps.items[i] + forced, *from = strsep(&to, ":");
        AUTO_FREE char *name = to ? map_ref(from, to, ref) : NULL;
        if (name)
            return string_format("%s%s:%s", forced ? "+" : "", ref, name);
    }
    const char *mode = ask(push, GIT_WORDS("config", "--get", "push.default"));
    const char *upstream = value_is_one_of(mode, "upstream tracking")
                               ? setting(push, "branch", short_name(word), "merge")
                               : NULL;
    return upstream ? string_format("%s:%s", ref, upstream) : string_copy(word);
}

static void add_refs(struct push *push)
{
    AUTO_FREE char *key = string_format("remote.%s.mirror", push->remote);
    push->mirror |= text_equal(ask(push, GIT_WORDS("config", "--bool", "--get", key)), "true");
    bool named = push->refspecs.count;
    if (push->mirror)
        add_refspec(push, "+refs/*");
    else if (push->all)
        add_refspec(push, HEADS "*");
    else if (!named && !push->tags)
        add_default_refspecs(push);
    for (size_t i = 0; i < push->refspecs.count; i++) {
        const char *word = push->refspecs.items[i];
        AUTO_FREE char *refspec = !named ? string_copy(word)
                                  : text_equal(word, "tag") && i + 1 < push->refspecs.count
                                      ? string_format(TAGS "%s", push->refspecs.items[++i])
                                      : map_refspec(push, word);
        add_refspec(push, refspec);
    }
    if (push->tags)
        add_refspec(push, TAGS "*");
    if (push->refs > MAX_REFS)
        buffer_add_format(push->preview, "! and %zu more branches or tags\n",
                          push->refs - MAX_REFS);
    if (push->follows_tags)
        buffer_add_text(push->preview, "! and the annotated tags on these commits\n");
}

static void add_files(struct push *push, const struct string_list *range)
{
    AUTO_STRINGS struct string_list names = ask_lines(
        push, GIT_WORDS("log", "--format=", "--name-only", "--no-renames", "--root"), range);
    struct hash_table seen = { 0 };
    if (names.count)
        buffer_add_text(push->preview, "# files in the new commits\n");
    for (size_t i = 0; i < names.count; i++)
        if (!hash_table_put(&seen, names.items[i], strlen(names.items[i]), push) &&
            seen.count <= MAX_FILES)
            add_line(push, "+", names.items[i]);
    if (seen.count > MAX_FILES)
        buffer_add_format(push->preview, "! and %zu more files\n", seen.count - MAX_FILES);
    hash_table_release(&seen, NULL);
}

/* Where it goes. `git remote get-url` knows only the remotes of the repository's own file, so this
 * applies the url.*.insteadOf settings itself. The longest match counts. */
static char *rewrite_url(struct push *push, const char *url, const char *key)
{
    AUTO_FREE char *pattern = string_format("^url\\..*\\.%s$", key);
    AUTO_BUFFER struct buffer output = { 0 };
    AUTO_STRINGS struct string_list records = { 0 };
    git_try(push->git, GIT_WORDS("config", "-z", "--get-regexp", pattern), NULL, &output);
    string_list_add_block(&records, output.data, output.length);
    char *rewritten = NULL;
    size_t longest = 0;
    for (size_t i = 0; i < records.count; i++) {
        char *start = records.items[i], *name = strsep(&start, "\n");
        if (!start || !text_starts(url, start) || (rewritten && strlen(start) <= longest))
            continue;
        longest = strlen(start);
        free(rewritten);
        rewritten = string_format("%.*s%s", (int)(strlen(name) - strlen("url..") - strlen(key)),
                                  name + strlen("url."), url + longest);
    }
    return rewritten;
}

static struct string_list find_urls(struct push *push)
{
    AUTO_FREE char *push_key = string_format("remote.%s.pushurl", push->remote);
    AUTO_FREE char *key = string_format("remote.%s.url", push->remote);
    struct string_list urls = ask_lines(push, GIT_WORDS("config", "--get-all", push_key), NULL);
    bool has_push_url = urls.count;
    if (!urls.count)
        urls = ask_lines(push, GIT_WORDS("config", "--get-all", key), NULL);
    if (!urls.count)
        string_list_add(&urls, push->remote);
    for (size_t i = 0; i < urls.count; i++) {
        const char *url = has_push_url ? NULL : rewrite_url(push, urls.items[i], "pushinsteadof");
        urls.items[i] = redact_text(url ?: rewrite_url(push, urls.items[i], "insteadof") ?: urls.items[i]);
    }
    return urls;
}

static void write_risk(const struct push *push, long commits, const struct string_list *urls,
                       struct buffer *risk)
{
    if (push->dry_run)
        buffer_add_text(risk, "It is a dry run, and changes nothing at");
    else if (push->mirror || push->prunes)
        buffer_add_text(risk,
                        "It deletes every branch that is not here, and can overwrite the rest, at");
    else if (push->dropped)
        buffer_add_format(risk, "It forces, and destroys %ld commit%s that others may have, at",
                          push->dropped, push->dropped == 1 ? "" : "s");
    else if (push->deleted_refs)
        buffer_add_format(risk, "It deletes %zu branch%s at", push->deleted_refs,
                          push->deleted_refs == 1 ? " or tag" : "es or tags");
    else if (push->forced_refs)
        buffer_add_text(
            risk,
            "It forces, and so destroys whatever others have pushed since the last fetch, at");
    else
        buffer_add_format(risk, "It publishes %ld new commit%s, without forcing, at", commits,
                          commits == 1 ? "" : "s");
    if (urls->count > 1)
        buffer_add_format(risk, " %zu addresses, the first", urls->count);
    else
        buffer_add_text(risk, " this address");
    buffer_add_format(risk, ": %.*s%s", MAX_LINE_BYTES, urls->items[0],
                      strlen(urls->items[0]) > MAX_LINE_BYTES ? "..." : "");
}

bool push_preview(struct git_command *git, char *const *words, struct buffer *preview,
                  struct buffer *risk)
{
    struct push push = { git, .preview = preview };
    if (!ask(&push, GIT_WORDS("rev-parse", "--git-dir")))
        return false;
    read_words(&push, words);
    push.branch = short_name(ask(&push, GIT_WORDS("symbolic-ref", "-q", "HEAD")) ?: "");
    if (!push.remote)
        push.remote = setting(&push, "branch", push.branch, "pushremote");
    if (!push.remote)
        push.remote = ask(&push, GIT_WORDS("config", "--get", "remote.pushdefault"));
    if (!push.remote)
        push.remote = setting(&push, "branch", push.branch, "remote") ?: "origin";

    AUTO_STRINGS struct string_list urls = find_urls(&push);
    for (size_t i = 0; i < urls.count && i < MAX_REFS; i++)
        add_line(&push, "! to ", urls.items[i]);
    if (push.receiver)
        add_line(&push, "! where it runs ", push.receiver);
    add_refs(&push);
    AUTO_STRINGS struct string_list range = new_to_remote(&push, &push.sources);
    long commits = push.sources.count ? count_commits(&push, &range) : 0;
    if (commits)
        add_files(&push, &range);
    write_risk(&push, commits, &urls, risk);
    return !git->failed;
}
