/* Words are kept as patterns: a backslash precedes each quoted character that glob(3) would act on,
 * and UNKNOWN stands for what cannot be expanded. */
#include "policies/content/named_scripts.h"

#include "policies/content/plain_values.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

enum { MAX_SHELL_DEPTH = 16, MAX_SHELL_WORD = 4096, MAX_SHELL_VARIABLES = 1000 };

#define UNKNOWN "\1"
#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define WORD_ENDS " \t\r\n;&|<>()"

#define KEYWORDS                                                                                   \
    "if then else elif while until do ! { export local declare readonly typeset builtin"
#define SHELLS "sh bash dash zsh ksh fish"
#define INTERPRETERS "python python2* python3* node nodejs tsx ts-node ruby perl php lua pwsh"
#define LAUNCHERS                                                                                  \
    "env exec command time nohup nice timeout npx npm pnpm yarn bun bunx deno uv uvx pipx poetry " \
    "pdm bundle java go fastmcp"
#define SCRIPT_ENDINGS ".sh .bash .zsh .py .js .mjs .cjs .ts .mts .rb .pl .php .jar .go"

struct shell_reader {
    struct script_search *search;
    const char *at;
    char *cwd;       /* a pattern, or NULL */
    char *loop;      /* the variable of the last `for`, or NULL */
    char *here_word; /* ends the here-document that starts on the next line, or NULL */
};

void script_pattern_quote(struct buffer *word, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (strchr("\\*?[]{},", text[i]))
            buffer_add_byte(word, '\\');
        buffer_add_byte(word, text[i]);
    }
}

static char *unescape(const char *pattern)
{
    struct buffer text = { 0 };
    for (; *pattern; pattern++) {
        pattern += *pattern == '\\' && pattern[1];
        buffer_add_byte(&text, *pattern);
    }
    return buffer_take(&text);
}

char *script_pattern_path(const char *pattern)
{
    for (const char *at = pattern; *at; at += *at == '\\' && at[1] ? 2 : 1)
        if (strchr("*?[{", *at))
            return NULL;
    return unescape(pattern);
}

void scripts_add_argument(struct buffer *code, const char *word)
{
    bool in_home = text_starts(word, "~/");
    buffer_add_text(code, in_home ? " ~/\"" : " \"");
    for (word += in_home ? 2 : 0; *word; word++) {
        if (strchr("\"\\`", *word) || text_starts(word, "$("))
            buffer_add_byte(code, '\\');
        buffer_add_byte(code, *word);
    }
    buffer_add_byte(code, '"');
}

static const char *assigned_value(const char *assignment, const char *name)
{
    size_t length = strlen(name);
    return strncmp(assignment, name, length) == 0 && assignment[length] == '='
               ? assignment + length + 1
               : NULL;
}

/* False if the variable has no value that is known. */
static bool add_variable(const struct script_search *search, const char *name, struct buffer *word)
{
    const char *value = NULL;
    for (size_t i = search->variables.count; !value && i-- > 0;)
        value = assigned_value(search->variables.items[i], name);
    if (value) {
        buffer_add_text(word, value);
        return true;
    }
    if (text_equal(name, "HOME"))
        value = search->home;
    else if (value_is_one_of(
                 name, "CLAUDE_PROJECT_DIR GEMINI_PROJECT_DIR QWEN_PROJECT_DIR workspaceFolder"))
        value = search->project;
    else if (value_is_one_of(name, "PWD GEMINI_CWD"))
        value = search->cwd;
    else
        for (char *const *entry = search->environment; !value && entry && *entry; entry++)
            value = assigned_value(*entry, name);
    if (value && *value == '/')
        script_pattern_quote(word, value, strlen(value));
    return value && *value == '/';
}

static void assign(struct script_search *search, char *assignment)
{
    if (search->variables.count < MAX_SHELL_VARIABLES)
        string_list_add(&search->variables, assignment);
    free(assignment);
}

static void read_commands(struct shell_reader *reader, bool nested);
static void read_word(struct shell_reader *reader, const char *ends, struct buffer *word);

/* Starts after the $. */
static void read_expansion(struct shell_reader *reader, struct buffer *word)
{
    static const char top_level[] = "(git rev-parse --show-toplevel)";
    struct script_search *search = reader->search;
    bool known = false;
    if (text_starts(reader->at, top_level)) {
        reader->at += strlen(top_level);
        known = add_variable(search, "workspaceFolder", word);
    } else if (*reader->at == '(') {
        reader->at++;
        read_commands(reader, true);
    } else {
        bool braced = *reader->at == '{';
        AUTO_FREE char *name =
            memory_copy(reader->at + braced, strspn(reader->at + braced, NAME_BYTES));
        reader->at += braced + strlen(name);
        size_t colon = braced && *reader->at == ':';
        bool has_default = braced && (reader->at[colon] == '-' || reader->at[colon] == '=');
        if (!braced || has_default || *reader->at == '}')
            known = add_variable(search, name, word);
        reader->at += has_default ? colon + 1 : 0;
        AUTO_BUFFER struct buffer rest = { 0 };
        if (braced)
            read_word(reader, "}", &rest);
        reader->at += braced && *reader->at;
        if (has_default && !known)
            buffer_add_text(word, buffer_text(&rest));
        known |= has_default;
    }
    if (!known)
        buffer_add_text(word, UNKNOWN);
}

static void read_until(struct shell_reader *reader, char end, struct buffer *word)
{
    size_t length = (size_t)(strchrnul(reader->at, end) - reader->at);
    script_pattern_quote(word, reader->at, length);
    reader->at += length + (reader->at[length] != 0);
}

static void read_word(struct shell_reader *reader, const char *ends, struct buffer *word)
{
    if (reader->search->depth >= MAX_SHELL_DEPTH) {
        reader->at += strlen(reader->at);
        return;
    }
    reader->search->depth++;
    const char *start = reader->at;
    for (bool quoted = false; *reader->at && (quoted || !strchr(ends, *reader->at));) {
        bool may_be_home = reader->at == start || reader->at[-1] == '=';
        char c = *reader->at++;
        if (c == '"') {
            quoted = !quoted;
        } else if (c == '$') {
            read_expansion(reader, word);
        } else if (c == '\\' && *reader->at) {
            script_pattern_quote(word, reader->at, *reader->at != '\n');
            reader->at++;
        } else if (c == '`') {
            buffer_add_text(word, UNKNOWN);
            read_until(reader, '`', word);
        } else if (quoted) {
            script_pattern_quote(word, &c, 1);
        } else if (c == '\'') {
            read_until(reader, '\'', word);
        } else if (c == '~' && may_be_home && strchr("/" WORD_ENDS, *reader->at)) {
            add_variable(reader->search, "HOME", word);
        } else {
            buffer_add_byte(word, c);
        }
        if (word->length > MAX_SHELL_WORD) {
            buffer_resize(word, 0);
            buffer_add_text(word, UNKNOWN);
        }
    }
    reader->search->depth--;
}

/* NULL if the path is not known. A `for` over several paths gives a pattern such as {/a,/b}. */
static char *absolute_pattern(const char *cwd, const char *word)
{
    if (!word || !*word || strstr(word, UNKNOWN))
        return NULL;
    if (word[strspn(word, "{")] == '/')
        return string_copy(word);
    return cwd && strlen(cwd) < MAX_SHELL_WORD ? path_join(cwd, word) : NULL;
}

static void report(struct shell_reader *reader, const char *cwd, const char *word,
                   enum script_use use)
{
    AUTO_FREE char *pattern = absolute_pattern(cwd, word);
    if (pattern)
        reader->search->found(reader->search, pattern, use);
}

static void change_folder(char **cwd, const char *word)
{
    char *folder = absolute_pattern(*cwd, word);
    free(*cwd);
    *cwd = folder;
}

static void find_in_code(struct script_search *search, const char *cwd, const char *code)
{
    struct shell_reader reader = { .search = search, .at = code, .cwd = string_copy(cwd) };
    size_t outer_variables = search->variables.count;
    search->depth++;
    read_commands(&reader, false);
    search->depth--;
    while (search->variables.count > outer_variables) {
        char **last = &search->variables.items[--search->variables.count];
        free(TAKE(*last));
    }
    free(reader.cwd);
    free(reader.loop);
    free(reader.here_word);
}

/* `python -m a.b` looks in the current directory first. */
static void report_module(struct shell_reader *reader, const char *cwd, const char *module)
{
    AUTO_FREE char *path = string_copy(module);
    for (char *dot = path; (dot = strchr(dot, '.'));)
        *dot = '/';
    AUTO_FREE char *file = string_format("%s.py", path);
    AUTO_FREE char *package = string_format("%s/__main__.py", path);
    report(reader, cwd, file, SCRIPT_RUN);
    report(reader, cwd, package, SCRIPT_RUN);
}

/* Returns how many words the runner's option takes up, or 0 if no script follows it. */
static size_t take_option(struct shell_reader *reader, const char *runner, char *const *words,
                          char **cwd)
{
    const char *option = words[0], *value = words[1];
    if (!value)
        return 0;
    if (value_is_one_of(runner, SHELLS)) {
        AUTO_FREE char *code = option[1] != '-' && strchr(option, 'c') ? unescape(value) : NULL;
        if (code)
            find_in_code(reader->search, *cwd, code);
        return code ? 0 : 1 + text_ends(option, "o");
    }
    if (text_equal(option, "-m")) {
        report_module(reader, *cwd, value);
        return 0;
    }
    if (value_is_one_of(runner, INTERPRETERS) && value_is_one_of(option, "-c -e -p --eval --print"))
        return 0;
    if (value_is_one_of(option, "--directory --project --prefix --cwd --dir -C")) {
        report(reader, *cwd, value, SCRIPT_PACKAGE);
        if (!text_equal(option, "--project"))
            change_folder(cwd, value);
        return 2;
    }
    if (value_is_one_of(option, "-r --require --import --loader")) {
        if (strchr("./", *value))
            report(reader, *cwd, value, SCRIPT_RUN);
        return 2;
    }
    return 1 + value_is_one_of(option, "--with --from --python --package -p --env-file --config "
                                       "--extra --group --with-requirements -W -X");
}

static bool is_assignment(const char *word)
{
    size_t length = strspn(word, NAME_BYTES);
    return length && word[length] == '=';
}

/* The program, and the script that it runs if it is an interpreter or a launcher. Later words are
 * data: a formatter's files are no scripts. */
static void find_programs(struct shell_reader *reader, char *const *words)
{
    AUTO_FREE char *cwd = string_copy(reader->cwd);
    const char *runner = NULL;
    for (size_t taken; *words; words += taken) {
        const char *word = *words, *name = path_name(word);
        taken = runner && *word == '-' ? take_option(reader, runner, words, &cwd) : 1;
        if (!taken)
            return;
        bool after_launcher = value_is_one_of(runner, LAUNCHERS);
        if (*word == '-' || is_assignment(word) ||
            (after_launcher && (value_is_one_of(word, "run exec x dlx tool") ||
                                !word[strspn(word, "0123456789.sm")])))
            continue;
        bool is_runner = value_is_one_of(name, SHELLS " " INTERPRETERS " " LAUNCHERS);
        bool is_script = runner && !is_runner &&
                         (!after_launcher || value_is_one_of(strrchr(name, '.'), SCRIPT_ENDINGS));
        if (*word != '@' && (name != word || is_script))
            report(reader, cwd, word, SCRIPT_RUN);
        if (!is_runner)
            return;
        runner = name;
    }
}

static void start_loop(struct shell_reader *reader, char *const *words)
{
    AUTO_BUFFER struct buffer values = { 0 };
    size_t count = 0;
    for (char *const *word = words + 2; *word; word++)
        if (!strstr(*word, UNKNOWN))
            buffer_add_format(&values, count++ ? ",%s" : "%s", *word);
    assign(reader->search, count > 1
                               ? string_format("%s={%s}", *words, values.data)
                               : string_format("%s=%s", *words, count ? values.data : UNKNOWN));
    free(reader->loop);
    reader->loop = string_copy(*words);
}

static void end_command(struct shell_reader *reader, struct string_list *command)
{
    char *const *words = command->items;
    if (!words)
        return;
    for (; *words && (is_assignment(*words) || value_is_one_of(*words, KEYWORDS)); words++)
        if (is_assignment(*words))
            assign(reader->search, string_copy(*words));
    const char *name = *words;
    if (value_is_one_of(name, ". source"))
        report(reader, reader->cwd, words[1], SCRIPT_SOURCED);
    else if (text_equal(name, "for") && words[1] && text_equal(words[2], "in"))
        start_loop(reader, words + 1);
    else if (text_equal(name, "done") && reader->loop)
        assign(reader->search, string_format("%s=" UNKNOWN, reader->loop));
    else if (text_equal(name, "cd") && reader->search->cwd)
        change_folder(&reader->cwd, words[1]);
    else if (name)
        find_programs(reader, words);
    string_list_release(command);
}

static void skip_redirection(struct shell_reader *reader)
{
    bool is_here_document = text_starts(reader->at, "<<") && reader->at[2] != '<';
    reader->at += strspn(reader->at, "<>&|-");
    reader->at += strspn(reader->at, " \t");
    AUTO_BUFFER struct buffer word = { 0 };
    read_word(reader, WORD_ENDS, &word);
    if (is_here_document && !reader->here_word)
        reader->here_word = buffer_take(&word);
}

static void skip_here_document(struct shell_reader *reader)
{
    AUTO_FREE char *end = TAKE(reader->here_word);
    while (end && *reader->at) {
        const char *line = reader->at + strspn(reader->at, "\t");
        reader->at = strchrnul(line, '\n');
        reader->at += *reader->at != 0;
        if (text_starts(line, end) && strchr("\r\n", line[strlen(end)]))
            return;
    }
}

/* With nested, it stops after the ) that closes a $(. */
static void read_commands(struct shell_reader *reader, bool nested)
{
    struct string_list command = { 0 };
    for (size_t open = 0; *reader->at;) {
        char c = *reader->at;
        if (c == ' ' || c == '\t' || c == '\r' || (c == '\\' && reader->at[1] == '\n')) {
            reader->at += c == '\\' ? 2 : 1;
        } else if (c == '#') {
            reader->at = strchrnul(reader->at, '\n');
        } else if (c == '<' || c == '>') {
            skip_redirection(reader);
        } else if (!strchr(WORD_ENDS, c)) {
            struct buffer word = { 0 };
            read_word(reader, WORD_ENDS, &word);
            string_list_give(&command, buffer_take(&word));
        } else {
            reader->at++;
            if (c == ')' && nested && !open)
                break;
            open = c == '(' ? open + 1 : c == ')' && open ? open - 1 : open;
            end_command(reader, &command);
            if (c == '\n')
                skip_here_document(reader);
        }
    }
    end_command(reader, &command);
}

void scripts_find(struct script_search *search, const char *code)
{
    AUTO_BUFFER struct buffer cwd = { 0 };
    if (search->cwd)
        script_pattern_quote(&cwd, search->cwd, strlen(search->cwd));
    find_in_code(search, cwd.data, code);
    if (!search->depth)
        string_list_release(&search->variables);
}
