#include "audit/report/known_secrets.h"

#include "audit/store/redact_env.h"
#include "policies/parse/policy_builder.h"
#include "policies/redact/redact.h"
#include "share/base/embedded.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <fnmatch.h>

/* A shorter value would turn up in ordinary words. */
enum { MIN_VALUE = 6, MIN_CUT_VALUE = 4, MAX_VALUES = 2000 };

/* A policy of just the base profile's rules that guard a name in any folder. */
static struct policy *build_name_guards(void)
{
    static const struct policy_env env = { .home = "/nonexistent",
                                           .workspace = "/nonexistent",
                                           .ignores_case = true };
    const struct embedded_file *base = embedded_find("/base.policy");
    const struct line like = { .origin = "base", .layer = LAYER_BASE, .shipped = true };
    AUTO_LINES struct lines all = { 0 }, guards = { 0 };
    struct policy *policy = NULL;
    struct error error;
    lines_split(&all, base->text, base->size, &like, &error);
    for (size_t i = 0; i < all.count; i++)
        if (text_starts(all.items[i].text, "ask read **/"))
            lines_add(&guards, &all.items[i]);
    if (policy_build(&env, &guards, &policy, NULL, &error) < 0)
        abort();
    return policy;
}

void known_secrets_init(struct known_secrets *secrets)
{
    *secrets = (struct known_secrets){ .name_guards = build_name_guards() };
    redact_env_collect(&secrets->values);
}

bool known_secrets_has_file(const struct known_secrets *secrets, const char *path)
{
    /* Too common to be worth a question, but leaving such a file out of a report costs little. */
    static const char *const names[] = { "*credentials", "*credentials*.json", "secrets.*",
                                         "*.env.*", "*.tfstate*" };
    const struct request request = { .kind = KIND_READ, .op = OP_READ, .target = path };
    if (policy_decide(secrets->name_guards, &request).secret)
        return true;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (fnmatch(names[i], path_name(path), FNM_CASEFOLD) == 0)
            return true;
    return hash_table_get(&secrets->paths, path, strlen(path));
}

/* A key of several lines may be shown a line at a time. */
static void add_lines(struct known_secrets *secrets, const char *text, size_t size)
{
    for (size_t at = 0; at < size && secrets->values.count < MAX_VALUES;) {
        size_t length = strcspn(text + at, "\r\n");
        AUTO_FREE char *value = memory_copy(text + at, length < size - at ? length : size - at);
        if (strlen(value) >= MIN_VALUE && !string_list_contains(&secrets->values, value))
            string_list_give(&secrets->values, TAKE(value));
        at += length + 1;
    }
}

static void add_file(struct known_secrets *secrets, const char *path)
{
    struct file_stat info;
    AUTO_BUFFER struct buffer content = { 0 };
    AUTO_FREE struct redact_span *spans = NULL;
    if (hash_table_put(&secrets->paths, path, strlen(path), secrets))
        return;
    AUTO_FD int pinned = nofollow_pin(path, &info);
    AUTO_FD int fd = S_ISREG(info.mode) ? nofollow_reopen(pinned, O_RDONLY) : -1;
    if (!line_merge_read(fd, &content))
        return;
    const char *text = buffer_text(&content);
    size_t count = redact_find(text, &spans);
    for (size_t i = 0; i < count; i++)
        add_lines(secrets, text + spans[i].start, spans[i].length);
    /* A file that is one word is the credential itself. */
    size_t word = strcspn(text, " =\r\n");
    if (!count && !text[word + strspn(text + word, "\r\n")])
        add_lines(secrets, text, word);
}

static int longest_first(const void *a, const void *b)
{
    size_t first = strlen(*(char *const *)a), second = strlen(*(char *const *)b);
    return (first < second) - (first > second);
}

void known_secrets_add(struct known_secrets *secrets, const struct step_effects *effects)
{
    for (enum effect_kind kind = 0; kind < EFFECT_KINDS; kind++)
        EFFECTS_EACH (effect, effects, kind)
            if (*effect->target == '/' &&
                (kind == EFFECT_SECRET || known_secrets_has_file(secrets, effect->target)))
                add_file(secrets, effect->target);
    if (secrets->values.count)
        qsort(secrets->values.items, secrets->values.count, sizeof(char *), longest_first);
}

void known_secrets_release(struct known_secrets *secrets)
{
    string_list_release(&secrets->values);
    hash_table_release(&secrets->paths, NULL);
    policy_release(&secrets->name_guards);
}

/* The length of the longest start of a value that the text ends with, or 0. */
static size_t cut_value_length(const struct known_secrets *secrets, const struct buffer *text)
{
    size_t longest = 0;
    for (size_t i = 0; i < secrets->values.count; i++) {
        const char *value = secrets->values.items[i];
        for (size_t length = strnlen(value, text->length);
             length > longest && length >= MIN_CUT_VALUE; length--)
            if (memcmp(text->data + text->length - length, value, length) == 0)
                longest = length;
    }
    return longest;
}

char *known_secrets_remove(const struct known_secrets *secrets, const char *text)
{
    AUTO_FREE char *clean = redact_env_values(&secrets->values, text);
    struct buffer out = { 0 };
    const char *rest = clean;
    /* Text that was cut short may end in the middle of a value. */
    for (const char *dots; (dots = strstr(rest, "...")); rest = dots + strspn(dots, ".")) {
        buffer_add(&out, rest, (size_t)(dots - rest));
        size_t length = cut_value_length(secrets, &out);
        buffer_resize(&out, out.length - length);
        buffer_add_text(&out, length ? REDACTED : "");
        buffer_add(&out, dots, strspn(dots, "."));
    }
    buffer_add_text(&out, rest);
    return buffer_take(&out);
}
