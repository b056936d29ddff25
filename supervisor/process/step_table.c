#include "supervisor/process/step_table.h"

#include "policies/match/shell_unwrap.h"
#include "policies/redact/redact.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <pthread.h>

enum {
    MAX_OPEN = 128, /* steps that hooks have announced; the oldest makes way */

    MAX_CREATED = 100000,
    MAX_NAMED = 10000,
    MAX_NAME_BYTES = 100,
};

struct steps {
    struct steps_deps deps;
    atomic_bool heard_hook;
    atomic_llong last_step;
    atomic_llong startup_steps; /* how many came before the run's command */
    atomic_size_t
        without_process; /* of the open steps; while none is, few requests need the lock */

    pthread_mutex_t lock;
    void (*changed)(void *data);
    void *data;
    int64_t last_prompt;
    char *prompt;
    char *answer;
    bool in_turn;
    bool idle;
    struct run_step *newest;
    struct run_step *open[MAX_OPEN]; /* of those from hooks, oldest first */
    size_t open_count;
    struct step_damage late_damage; /* by steps that have ended */
    struct hash_table
        created;             /* the number of the step that made each file, by a hash of its path */
    struct hash_table named; /* a set of paths */
};

struct steps *steps_new(const struct steps_deps *deps)
{
    struct steps *steps = memory_new(sizeof *steps);
    steps->deps = *deps;
    steps->idle = deps->has_hooks && deps->agent_was_named;
    pthread_mutex_init(&steps->lock, NULL);
    return steps;
}

void steps_watch(struct steps *steps, void (*changed)(void *data), void *data)
{
    pthread_mutex_lock(&steps->lock);
    steps->changed = changed;
    steps->data = data;
    pthread_mutex_unlock(&steps->lock);
}

static void unlock_changed(struct steps *steps)
{
    size_t count = 0;
    for (size_t i = 0; i < steps->open_count; i++)
        count += !steps->open[i]->has_process;
    steps->without_process = count;
    if (steps->changed)
        steps->changed(steps->data);
    pthread_mutex_unlock(&steps->lock);
}

static struct run_step *step_new(const struct steps *steps, const struct tool_call *call)
{
    const struct audit_writer *writer = steps->deps.writer;
    const char *intent = steps->deps.no_prompts ? NULL : call->intent;
    struct run_step *step = memory_new(sizeof *step);
    step->record = (struct audit_step){
        .tool = audit_redact(writer, call->tool ?: "", MAX_NAME_BYTES),
        .summary = audit_redact(writer, call->summary ?: "", MAX_SUMMARY_BYTES),
        .intent = audit_redact(writer, intent, MAX_INTENT_BYTES),
        .subagent = audit_redact(writer, call->subagent, MAX_NAME_BYTES),
        .started_ms = clock_wall_ms(),
    };
    step->status = -1;
    step->references = 1;
    return step;
}

/* With the lock held, so that the history has steps in the order of their numbers. */
static void record_start(struct steps *steps, struct run_step *step)
{
    step->record.number = ++steps->last_step;
    step->record.prompt = steps->last_prompt;
    step->prompt = string_copy(steps->prompt);
    audit_write_step(steps->deps.writer, &step->record);
    step_unref(steps->newest);
    steps->newest = step_ref(step);
    steps->idle = false;
}

static void record_end(struct steps *steps, struct run_step *step, enum step_result result)
{
    struct audit_step *record = &step->record;
    record->status = step->status;
    record->has_status = record->status >= 0;
    record->result = record->status > 0                            ? STEP_FAILED
                     : record->has_status && result != STEP_FAILED ? STEP_OK
                                                                   : result;
    audit_write_step_end(steps->deps.writer, record);
}

static void close_step(struct steps *steps, size_t index, enum step_result result)
{
    AUTO_STEP struct run_step *step = steps->open[index];
    memmove(&steps->open[index], &steps->open[index + 1],
            (--steps->open_count - index) * sizeof(void *));
    record_end(steps, step, result);
    tool_call_release(&step->call);
    step_damage_move(&steps->late_damage, &step->damage);
}

static struct run_step *find_by_id(const struct steps *steps, const char *id)
{
    for (size_t i = 0; id && i < steps->open_count; i++)
        if (text_equal(steps->open[i]->call.id, id))
            return steps->open[i];
    return NULL;
}

/* A search may start several programs, but a shell tool starts one. Of equals the newest wins,
 * since a call that the agent itself turned down stays open, and may be made again. */
static struct run_step *find_announced(const struct steps *steps, const struct string_list *argv,
                                       const char *script, bool wrapped)
{
    struct run_step *best = NULL;
    int best_fit = 0;
    for (size_t i = 0; i < steps->open_count; i++) {
        struct run_step *step = steps->open[i];
        int fit = step->has_process ? 0 : 2 * tool_call_fits_program(&step->call, argv, script);
        /* One of the user's own hooks may have rewritten the command. */
        if (!fit && wrapped && step->call.command && !step->has_process)
            fit = 1;
        if (fit && fit >= best_fit) {
            best = step;
            best_fit = fit;
        }
    }
    return best;
}

struct run_step *steps_begin(struct steps *steps, const char *tool, const char *summary)
{
    struct run_step *step =
        step_new(steps, &(struct tool_call){ .tool = (char *)tool, .summary = (char *)summary });
    pthread_mutex_lock(&steps->lock);
    record_start(steps, step);
    unlock_changed(steps);
    return step;
}

void steps_end_startup(struct steps *steps)
{
    pthread_mutex_lock(&steps->lock);
    step_unref(TAKE(steps->newest));
    steps->idle = steps->deps.has_hooks && steps->deps.agent_was_named;
    steps->startup_steps = steps->last_step;
    unlock_changed(steps);
}

static struct run_step *begin_command_step(struct steps *steps, const struct string_list *argv,
                                           const char *script)
{
    AUTO_STRINGS struct string_list redacted = { 0 };
    if (!script)
        redact_words(argv, &redacted);
    AUTO_FREE char *summary = script ? string_copy(script) : shell_join(&redacted);
    return steps_begin(steps, STEP_TOOL_COMMAND, summary);
}

/* What a known agent, or any with hooks, starts outside a tool call is its housekeeping. So is all
 * that is on the way from a package runner to the agent. */
static bool commands_are_steps(const struct steps *steps, enum role role)
{
    const struct steps_deps *deps = &steps->deps;
    if (deps->agent_was_named)
        return !steps->heard_hook && !deps->known_agent && role != ROLE_LAUNCHER;
    return role == ROLE_LAUNCHER ||
           !(steps->heard_hook || (deps->known_agent && role == ROLE_AGENT));
}

struct run_step *steps_for_program(struct steps *steps, const struct step_start *start)
{
    AUTO_FREE char *unwrapped = shell_unwrap(start->argv);
    const char *script = unwrapped ?: shell_script(start->argv);
    bool for_tool = unwrapped || start->call_id;

    pthread_mutex_lock(&steps->lock);
    struct run_step *step = step_ref(find_by_id(steps, start->call_id)
                                         ?: find_announced(steps, start->argv, script, unwrapped));
    if (step && step->call.command)
        step->has_process = true;
    if (step)
        unlock_changed(steps);
    else
        pthread_mutex_unlock(&steps->lock);

    if (step || !(for_tool || (start->top_level && commands_are_steps(steps, start->role))))
        return step;
    return begin_command_step(steps, start->argv, for_tool ? script : NULL);
}

void steps_note_process_end(struct steps *steps, struct run_step *step, int status)
{
    pthread_mutex_lock(&steps->lock);
    if (!step->record.from_hook || step->has_process)
        step->status = status;
    if (!step->record.from_hook && step->record.result == STEP_OPEN)
        record_end(steps, step, STEP_UNFINISHED);
    unlock_changed(steps);
}

struct run_step *steps_for_request(struct steps *steps, const struct request *request,
                                   int64_t command_started_ms)
{
    bool agent_reads = steps->heard_hook && !command_started_ms && request->kind == KIND_READ;
    if (!steps->without_process && !agent_reads)
        return NULL;
    struct run_step *best = NULL;
    int best_fit = 0;
    const char *workspace = command_started_ms ? NULL : steps->deps.workspace;
    pthread_mutex_lock(&steps->lock);
    for (size_t i = 0; i < steps->open_count; i++) {
        const struct tool_call *call = &steps->open[i]->call;
        bool serves = call->served && command_started_ms &&
                      command_started_ms <= steps->open[i]->record.started_ms;
        int fit = serves ? 1 : 2 * tool_call_fits_request(call, request, workspace);
        if (fit && fit >= best_fit) {
            best = steps->open[i];
            best_fit = fit;
        }
    }
    step_ref(best);
    pthread_mutex_unlock(&steps->lock);
    return best;
}

void steps_add_open_paths(struct steps *steps, struct string_list *paths)
{
    if (!steps->without_process)
        return;
    pthread_mutex_lock(&steps->lock);
    for (size_t i = 0; i < steps->open_count; i++)
        if (!steps->open[i]->call.served)
            string_list_add_all(paths, &steps->open[i]->call.paths);
    pthread_mutex_unlock(&steps->lock);
}

bool steps_have_named(struct steps *steps, const char *path)
{
    pthread_mutex_lock(&steps->lock);
    bool named = hash_table_get(&steps->named, path, strlen(path));
    pthread_mutex_unlock(&steps->lock);
    return named;
}

static void keep_paths(struct steps *steps, const struct tool_call *call)
{
    for (size_t i = 0; !call->served && i < call->paths.count && steps->named.count < MAX_NAMED;
         i++)
        hash_table_put(&steps->named, call->paths.items[i], strlen(call->paths.items[i]), steps);
}

bool steps_have_hooks(const struct steps *steps)
{
    return steps->deps.has_hooks;
}

bool steps_have_begun(const struct steps *steps)
{
    return steps->last_step > steps->startup_steps;
}

static struct step_damage *damage_of(struct steps *steps, struct run_step *step)
{
    return step->record.result == STEP_OPEN ? &step->damage : &steps->late_damage;
}

void steps_note_refusal(struct steps *steps, struct run_step *step, const char *line)
{
    pthread_mutex_lock(&steps->lock);
    step_damage_add_refusal(damage_of(steps, step), line);
    pthread_mutex_unlock(&steps->lock);
}

void steps_note_created(struct steps *steps, struct run_step *step, const char *path)
{
    uint64_t key = keyed_hash(path, strlen(path));
    pthread_mutex_lock(&steps->lock);
    if (steps->created.count == MAX_CREATED)
        hash_table_release(&steps->created, free);
    free(hash_table_put(&steps->created, &key, sizeof key,
                        memory_copy(&step->record.number, sizeof step->record.number)));
    pthread_mutex_unlock(&steps->lock);
}

/* The model knows of a file that it made itself and now deletes by name. */
void steps_note_destroyed(struct steps *steps, struct run_step *step, const char *path,
                          struct timespec modified, bool overwritten)
{
    uint64_t key = keyed_hash(path, strlen(path));
    pthread_mutex_lock(&steps->lock);
    AUTO_FREE int64_t *maker = hash_table_remove(&steps->created, &key, sizeof key);
    bool expected =
        maker && (*maker == step->record.number || strstr(step->record.summary, path_name(path)));
    if (!expected)
        step_damage_add_destroyed(damage_of(steps, step), path, modified, overwritten);
    pthread_mutex_unlock(&steps->lock);
}

/* A subagent may work on in the background. */
static void close_calls_of_turn(struct steps *steps)
{
    for (size_t i = 0; i < steps->open_count;)
        if (steps->open[i]->record.subagent)
            i++;
        else
            close_step(steps, i, STEP_UNFINISHED);
}

static char *words_to_keep(const struct steps *steps, const char *text)
{
    return steps->deps.no_prompts ? NULL : audit_redact(steps->deps.writer, text, MAX_PROMPT_BYTES);
}

/* The user may type a prompt while a call runs, so this closes none. */
void steps_begin_turn(struct steps *steps, const char *prompt)
{
    char *text = words_to_keep(steps, prompt);
    pthread_mutex_lock(&steps->lock);
    free(steps->prompt);
    free(TAKE(steps->answer));
    steps->prompt = text;
    steps->heard_hook = steps->in_turn = true;
    steps->idle = false;
    audit_write_prompt(steps->deps.writer,
                       &(struct audit_prompt){ ++steps->last_prompt, .text = text ?: "" });
    unlock_changed(steps);
}

void steps_end_turn(struct steps *steps, const char *answer)
{
    char *text = words_to_keep(steps, answer);
    pthread_mutex_lock(&steps->lock);
    close_calls_of_turn(steps);
    if (steps->in_turn || text) {
        free(steps->answer);
        steps->answer = text;
        audit_write_turn_end(steps->deps.writer, steps->last_prompt, text);
    }
    steps->in_turn = false;
    steps->idle = true;
    unlock_changed(steps);
}

void steps_begin_call(struct steps *steps, struct tool_call *call)
{
    struct run_step *step = step_new(steps, call);
    step->record.from_hook = true;
    step->call = *call;
    *call = (struct tool_call){ 0 };
    pthread_mutex_lock(&steps->lock);
    steps->heard_hook = true;
    if (steps->open_count == MAX_OPEN)
        close_step(steps, 0, STEP_UNFINISHED);
    steps->open[steps->open_count++] = step;
    keep_paths(steps, &step->call);
    record_start(steps, step);
    unlock_changed(steps);
}

/* Without ids, it is the newest with the same tool and summary, or one whose process has ended. */
static size_t find_ended(const struct steps *steps, const struct tool_call *call)
{
    size_t found = steps->open_count;
    for (size_t i = 0; i < steps->open_count; i++) {
        const struct run_step *step = steps->open[i];
        bool same = call->id ? text_equal(step->call.id, call->id)
                             : text_equal(step->call.tool, call->tool) &&
                                   text_equal(step->call.summary, call->summary);
        if (same &&
            (found == steps->open_count || step->status >= 0 || steps->open[found]->status < 0))
            found = i;
    }
    return found;
}

void steps_end_call(struct steps *steps, const struct tool_call *call, bool failed,
                    struct step_damage *damage)
{
    pthread_mutex_lock(&steps->lock);
    size_t index = find_ended(steps, call);
    if (index < steps->open_count)
        close_step(steps, index, failed ? STEP_FAILED : STEP_OK);
    step_damage_move(damage, &steps->late_damage);
    steps->idle = !steps->in_turn && steps->idle;
    unlock_changed(steps);
}

void steps_note_idle(struct steps *steps)
{
    pthread_mutex_lock(&steps->lock);
    steps->idle = true;
    unlock_changed(steps);
}

void steps_finish(struct steps *steps)
{
    pthread_mutex_lock(&steps->lock);
    while (steps->open_count)
        close_step(steps, 0, STEP_UNFINISHED);
    unlock_changed(steps);
}

struct steps_status steps_status(struct steps *steps)
{
    pthread_mutex_lock(&steps->lock);
    struct steps_status status = {
        .agent = steps->deps.agent,
        .idle = steps->idle,
        .step = step_ref(steps->open_count ? steps->open[steps->open_count - 1] : steps->newest),
        .prompt = string_copy(steps->prompt),
        .answer = string_copy(steps->answer),
    };
    pthread_mutex_unlock(&steps->lock);
    return status;
}

void steps_status_release(struct steps_status *status)
{
    step_unref(status->step);
    free(status->prompt);
    free(status->answer);
}
