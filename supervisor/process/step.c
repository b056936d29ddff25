#include "supervisor/process/step.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

enum { FITS_NOT, FITS_LOOSELY, FITS_WELL, FITS_EXACTLY };

struct run_step *step_ref(struct run_step *step)
{
    if (step)
        atomic_fetch_add(&step->references, 1);
    return step;
}

void step_unref(struct run_step *step)
{
    if (!step || atomic_fetch_sub(&step->references, 1) != 1)
        return;
    const char *texts[] = { step->record.tool, step->record.summary, step->record.intent,
                            step->record.subagent, step->prompt };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free((char *)texts[i]);
    tool_call_release(&step->call);
    step_damage_release(&step->damage);
    free(step);
}

void step_release(struct run_step **step)
{
    step_unref(TAKE(*step));
}

/* An edit goes by way of a temporary sibling such as PATH.tmp.123, and may first make folders. */
static int fit_of_path(const struct tool_call *call, const char *path,
                       const struct request *request)
{
    const char *target = request->target;
    if (text_equal(target, path))
        return FITS_EXACTLY;
    if (request->kind == KIND_READ)
        return call->pattern && path_within(target, path) ? FITS_LOOSELY : FITS_NOT;
    bool sibling = text_starts(target, path) && target[strlen(path)] == '.';
    return sibling || text_equal(request->other, path) ||
                   (request->op == OP_MKDIR && path_within(path, target))
               ? FITS_WELL
               : FITS_NOT;
}

static bool names_host(const struct request *request, const char *host)
{
    const char *name = request->target;
    if (request->kind == KIND_HTTP)
        name = strchrnul(name, ' ') + (strchr(name, ' ') != NULL);
    return text_starts(name, host) && strchr(":/", name[strlen(host)]);
}

static bool has_word(const char *command, const char *word)
{
    static const char separators[] = " \t\n'\"<;&|()";
    for (const char *at = command; *word && (at = strstr(at, word)); at++)
        if ((at == command || at[-1] == '/' || strchr(separators, at[-1])) &&
            strchr(separators, at[strlen(word)]))
            return true;
    return false;
}

int tool_call_fits_request(const struct tool_call *call, const struct request *request,
                           const char *workspace)
{
    if (request->kind == KIND_CONNECT || request->kind == KIND_HTTP)
        return call->host && names_host(request, call->host) ? FITS_EXACTLY : FITS_NOT;
    if (request->kind == KIND_EXEC)
        return FITS_NOT;
    /* After `cat FILE`, Claude Code reads the file itself. */
    if (call->command && workspace && request->kind == KIND_READ &&
        path_within(request->target, workspace) &&
        has_word(call->command, path_name(request->target)))
        return FITS_LOOSELY;
    bool edits = call->paths.count && !call->pattern && !strcasestr(call->tool ?: "", "read") &&
                 !strcasestr(call->tool ?: "", "list");
    bool may_be_edit = edits && workspace && request->kind == KIND_WRITE &&
                       path_within(request->target, workspace) &&
                       !strstr(request->target, "/.git/");
    int best = may_be_edit ? FITS_LOOSELY : FITS_NOT;
    for (size_t i = 0; i < call->paths.count; i++) {
        int fit = fit_of_path(call, call->paths.items[i], request);
        best = fit > best ? fit : best;
    }
    return best;
}

static char *without_quotes(const char *text, size_t length)
{
    char *kept = memory_copy(text, length), *end = kept;
    for (size_t i = 0; i < length; i++)
        if (!strchr("'\"\\", text[i]))
            *end++ = text[i];
    *end = '\0';
    return kept;
}

/* An agent may trim a command, put more around it, or quote it once more for `eval`. */
static int fit_of_script(const char *command, const char *script)
{
    static const char blanks[] = " \t\n";
    command += strspn(command, blanks);
    script += strspn(script, blanks);
    size_t length = strlen(command);
    while (length && strchr(blanks, command[length - 1]))
        length--;
    if (strncmp(script, command, length) == 0 && !script[length + strspn(script + length, blanks)])
        return FITS_EXACTLY;
    if (length && memmem(script, strlen(script), command, length))
        return FITS_WELL;
    AUTO_FREE char *bare_command = without_quotes(command, length);
    AUTO_FREE char *bare_script = without_quotes(script, strlen(script));
    return *bare_command && strstr(bare_script, bare_command) ? FITS_LOOSELY : FITS_NOT;
}

int tool_call_fits_program(const struct tool_call *call, const struct string_list *argv,
                           const char *script)
{
    if (call->command && script)
        return fit_of_script(call->command, script);
    if (call->command) {
        AUTO_FREE char *line = shell_join(argv);
        return fit_of_script(call->command, line) == FITS_EXACTLY ? FITS_EXACTLY : FITS_NOT;
    }
    return call->pattern && string_list_contains(argv, call->pattern) ? FITS_WELL : FITS_NOT;
}

void tool_call_release(struct tool_call *call)
{
    char *texts[] = { call->id,       call->tool,    call->summary, call->intent,
                      call->subagent, call->command, call->pattern, call->host };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
    string_list_release(&call->paths);
    *call = (struct tool_call){ 0 };
}
