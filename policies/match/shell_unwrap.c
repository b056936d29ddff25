#include "policies/match/shell_unwrap.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fnmatch.h>
#include <openssl/sha.h>

/* Claude Code's long step that cleans LD_LIBRARY_PATH, known by its SHA-256. */
enum { LONG_STEP_SIZE = 878 };
#define LONG_STEP_DIGEST "f94d79e0f367ba26e2637ed2c5bb904be6d8b032d00c233f273a9d5a347bb185"

#define CLAUDE_RM_GUARD "/*/rm-guard/*/rm"

static bool is_plain(char c)
{
    return (c >= 'A' && c <= 'Z') || c == '_' || (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') ||
           c == '-' || c == '.' || c == '/' || c == '@';
}

/* The length of the word at the start, which has no shell metacharacters. */
static size_t plain_length(const char *text)
{
    size_t length = 0;
    while (is_plain(text[length]))
        length++;
    return length;
}

/* Advances past text that matches the form, in which % is a plain word. */
static bool skip(const char **text, const char *form)
{
    const char *at = *text;
    for (; *form; form++) {
        size_t size = *form == '%' ? plain_length(at) : *at == *form;
        if (!size)
            return false;
        at += size;
    }
    *text = at;
    return true;
}

static bool skip_long_step(const char **text)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char hex[2 * sizeof digest + 1];
    if (!text_starts(*text, "{ 'eval' ") || strnlen(*text, LONG_STEP_SIZE) < LONG_STEP_SIZE ||
        !SHA256((const unsigned char *)*text, LONG_STEP_SIZE, digest))
        return false;
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    if (!text_equal(hex, LONG_STEP_DIGEST))
        return false;
    *text += LONG_STEP_SIZE;
    return true;
}

static bool read_quoted(const char **text, struct buffer *word)
{
    for (;;) {
        size_t plain = plain_length(*text);
        buffer_add(word, *text, plain);
        *text += plain;
        if (skip(text, "\"'\"") || skip(text, "\\'")) {
            buffer_add_byte(word, '\'');
            continue;
        }
        const char *end = **text == '\'' ? strchr(*text + 1, '\'') : NULL;
        if (!end)
            return word->length > 0;
        buffer_add(word, *text + 1, (size_t)(end - *text) - 1);
        *text = end + 1;
    }
}

/* It sources a snapshot of the user's shell or, where it could save none, is a login shell. */
static bool skip_claude_start(const char **script)
{
    const char *snapshot = strstr(*script, "/shell-snapshots/snapshot-");
    if (snapshot && skip(script, "source % 2>/dev/null || true && "))
        return snapshot < *script;
    return skip(script,
                "${BASH_VERSINFO+false}${ZSH_VERSION+false} || { "
                "\\builtin [ \"$PWD\" = \"${__CLAUDE_CC_RETURN_TO-}\" ] || "
                "\\builtin [ ! -d \"${__CLAUDE_CC_RETURN_TO-}\" ] || "
                "\\builtin cd -P -- \"$__CLAUDE_CC_RETURN_TO\" >/dev/null || \\builtin exit 126; "
                "\\builtin unset -v __CLAUDE_CC_RETURN_TO; }; ");
}

/* It tries its own `rm` with no operand, and then puts that program's folder first on PATH. */
static bool skip_rm_guard(const char **script)
{
    const char *at = *script;
    if (!skip(&at, "{ { \\builtin test -x "))
        return false;
    AUTO_FREE char *program = memory_copy(at, plain_length(at));
    if (fnmatch(CLAUDE_RM_GUARD, program, 0) != 0)
        return false;
    AUTO_FREE char *form = string_format(
        "%s && PATH=\"/bin:${PATH-}\" %s -f >/dev/null && \\builtin test -x /bin/sh && "
        "\\builtin export PATH=%.*s\"${PATH:+:$PATH}\" && \\builtin shopt -s checkhash; } "
        "2>/dev/null || :; } && ",
        program, program, (int)(strlen(program) - strlen("/rm")), program);
    if (!skip(&at, form))
        return false;
    *script = at;
    return true;
}

static char *unwrap_claude(const char *script)
{
    if (!skip_claude_start(&script))
        return NULL;
    while (skip(&script, "\\builtin shopt -u extglob failglob 2>/dev/null || true && ") ||
           skip(&script, "shopt -u extglob 2>/dev/null || true && ") ||
           skip(&script, "\\builtin setopt NO_EXTENDED_GLOB NO_BARE_GLOB_QUAL NO_BRACE_CCL "
                         "NO_MAGIC_EQUAL_SUBST NO_RC_QUOTES NO_EQUALS 2>/dev/null || true && ") ||
           skip(&script, "{ \\builtin unalias -- '%'; \\builtin unset -f -- '%'; } >/dev/null 2>&1 "
                         "|| true && ") ||
           skip(&script,
                "{ { \\builtin echo % >| /proc/self/coredump_filter; } 2>/dev/null || :; } && ") ||
           skip_long_step(&script) || skip_rm_guard(&script))
        continue;
    AUTO_BUFFER struct buffer command = { 0 };
    if (!skip(&script, "eval ") || !read_quoted(&script, &command))
        return NULL;
    skip(&script, " < /dev/null");
    bool ends = text_ends(script, "-cwd") && skip(&script, " && pwd -P >| %") && !*script;
    return ends ? buffer_take(&command) : NULL;
}

static char *unwrap_gemini(const char *script)
{
    static const char end[] = "\n)\n__code=$?\nexit $__code";
    if (!skip(&script, "shopt -u promptvars nullglob extglob nocaseglob dotglob; _bgpids_file="))
        return NULL;
    AUTO_FREE char *file = memory_copy(script, strcspn(script, "\n"));
    if (!text_ends(file, "/bgpids.tmp") ||
        !skip(&script, "%\n(\n  trap 'jobs -p > \"$_bgpids_file\"' EXIT\n") ||
        !text_ends(script, end))
        return NULL;
    return memory_copy(script, strlen(script) - strlen(end));
}

static bool is_system_shell(const char *program)
{
    if (!skip(&program, "/usr/bin/"))
        skip(&program, "/bin/");
    return text_equal(program, "bash") || text_equal(program, "zsh") || text_equal(program, "sh");
}

#define LEFT_OUT "# gatehouse left out the lines that save and restore variables\n"

/* Codex saves some variables, sources a snapshot of the user's shell, and restores them. */
static bool skip_codex_variables(const char **script)
{
    static const char *const lines[] = {
        "\n",
        "fi\n",
        "__CODEX_SNAPSHOT_%=\"${%+x}\"\n",
        "__CODEX_SNAPSHOT_%=\"${%}\"\n",
        "if [ -n \"${%}\" ]; then\n",
        "if [ -n \"$%\" ] || [ -n \"${%+x}\" ]; then\n",
        "  if [ -z \"${%+x}\" ] || [ \"${%}\" != \"${%}\" ]; ",
        "then export %=\"${%}\"; else export %; fi\n",
        "else builtin unset % 2>/dev/null || command unset %; fi\n",
        "builtin unset % % 2>/dev/null || command unset % %\n",
        LEFT_OUT,
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        if (skip(script, lines[i]))
            return true;
    return false;
}

static bool skip_codex_setup(const char **script)
{
    if (skip(script, "if [ -n \"${PATH:-}\" ]; then export PATH='%':\"$PATH\"; "
                     "else export PATH='%'; fi\n"))
        return true;
    const char *snapshot = strstr(*script, "/shell_snapshots/");
    return snapshot && snapshot < strchrnul(*script, '\n') &&
           skip(script, "if . '%' >/dev/null 2>&1; then :; fi\n");
}

static char *unwrap_codex(const char *script)
{
    if (!text_starts(script, "__CODEX_SNAPSHOT_") && !text_starts(script, LEFT_OUT))
        return NULL;
    while (skip_codex_variables(&script) || skip_codex_setup(&script))
        continue;
    AUTO_BUFFER struct buffer shell = { 0 }, command = { 0 };
    bool whole = skip(&script, "exec ") && read_quoted(&script, &shell) &&
                 is_system_shell(shell.data) && skip(&script, " -c ") &&
                 read_quoted(&script, &command) && !*script;
    return whole ? buffer_take(&command) : NULL;
}

const char *shell_script(const struct string_list *argv)
{
    bool login = argv->count == 4 && text_equal(argv->items[2], "-l");
    if (argv->count != 3U + login || !text_ends(argv->items[0], "sh") ||
        text_equal(path_name(argv->items[0]), "ssh") ||
        (!text_equal(argv->items[1], "-c") && !text_equal(argv->items[1], "-lc")))
        return NULL;
    return argv->items[argv->count - 1];
}

char *shell_unwrap(const struct string_list *argv)
{
    /* Codex starts the shell by way of a copy of itself, whose last words are the shell's. */
    struct string_list shell = *argv;
    if (argv->count > 5 && text_equal(argv->items[0], "/proc/self/exe") &&
        text_equal(argv->items[1], "--codex-run-as-process-setup"))
        shell = (struct string_list){ argv->items + argv->count - 3, 3 };
    const char *script = shell_script(&shell);
    if (!script || !is_system_shell(shell.items[0]))
        return NULL;
    return unwrap_claude(script) ?: unwrap_gemini(script) ?: unwrap_codex(script);
}

bool shell_unwrap_words(const struct string_list *argv, struct string_list *words)
{
    char *command = shell_unwrap(argv);
    if (!command)
        return false;
    string_list_add(words, argv->items[0]);
    string_list_add(words, "-c");
    string_list_give(words, command);
    return true;
}

bool shell_is_wrapper_check(const struct string_list *argv)
{
    return argv->count == 2 && text_equal(argv->items[1], "-f") &&
           fnmatch(CLAUDE_RM_GUARD, argv->items[0], 0) == 0;
}

void shell_shorten_wrapper(const struct string_list *argv, struct string_list *words)
{
    const char *script = argv->count ? argv->items[argv->count - 1] : "";
    AUTO_FREE char *command = text_starts(script, "__CODEX_SNAPSHOT_") ? shell_unwrap(argv) : NULL;
    if (!command) {
        string_list_add_all(words, argv);
        return;
    }
    struct buffer kept = { 0 };
    buffer_add_text(&kept, LEFT_OUT);
    for (;;) {
        if (skip_codex_variables(&script))
            continue;
        const char *line = script;
        if (!skip_codex_setup(&script))
            break;
        buffer_add(&kept, line, (size_t)(script - line));
    }
    buffer_add_text(&kept, script);
    string_list_add_all(words, &(struct string_list){ argv->items, argv->count - 1 });
    string_list_give(words, buffer_take(&kept));
}
