#include "supervisor/control/to_json.h"

#include "policies/match/shell_unwrap.h"
#include "share/base/memory.h"
#include "share/base/units.h"
#include "supervisor/control/consequences.h"
#include "supervisor/control/run_json.h"
#include "supervisor/net/net.h"
#include "supervisor/process/proc_scan.h"

#include <string.h>

enum { MIN_CPU_SAMPLE_MS = 500, MAX_ARGV_BYTES = 8192, MAX_ANCESTORS = 32 };

void control_measure_usage(struct control *control)
{
    pid_t init = control->deps->sandbox->init;
    AUTO_PROC_SCAN struct proc_scan scan;
    proc_scan_descendants(init, &scan);
    struct proc_totals totals = proc_scan_total(init, &scan);
    control->usage.processes = totals.processes;
    control->usage.memory = totals.memory;

    int64_t now_ms = clock_wall_ms();
    int64_t since_ms = control->usage.at_ms ?: control->deps->run->started_ms;
    if (llabs(now_ms - since_ms) < MIN_CPU_SAMPLE_MS)
        return;
    int64_t percent = (int64_t)(totals.cpu_ms - control->usage.cpu_ms) * 100 / (now_ms - since_ms);
    control->usage.cpu_percent = percent > 0 ? percent : 0;
    control->usage.cpu_ms = totals.cpu_ms;
    control->usage.at_ms = now_ms;
}

struct json_object *ports_to_json(const struct control_deps *deps)
{
    struct json_object *list = json_object_new_array();
    size_t count = 0;
    const struct publish_setting *ports = deps->net ? net_published(deps->net, &count) : NULL;
    for (size_t i = 0; i < count; i++) {
        struct json_object *port = json_object_new_object();
        json_set_int(port, "host_port", ports[i].host_port);
        json_set_int(port, "run_port", ports[i].run_port);
        json_object_array_add(list, port);
    }
    return list;
}

static struct json_object *offers_to_json(const struct control_deps *deps)
{
    struct json_object *list = json_object_new_array();
    uint16_t port;
    for (size_t i = 0; deps->net && (port = server_watch_offered(deps->net->servers, i)); i++)
        json_object_array_add(list, json_object_new_int(port));
    return list;
}

static void add_activity(struct json_object *run, const struct control *control)
{
    const struct control_deps *deps = control->deps;
    size_t waiting = queue_length(deps->queue);
    struct decider_counts counts = decider_counts(deps->decider);
    struct net_traffic traffic = deps->net ? net_traffic(deps->net) : (struct net_traffic){ 0 };
    int dashboards = 0;
    for (const struct peer *peer = control->peers; peer; peer = peer->next)
        dashboards += peer->dashboard;
    bool paused = control->paused || control->holds;
    json_set_text(run, "state", paused ? "paused" : waiting ? "waiting" : "running");
    json_set_bool(run, "starting", !deps->sandbox->released);
    json_set_int(run, "waiting", (int64_t)waiting);
    json_set_int(run, "processes", control->usage.processes);
    json_set_int(run, "cpu", control->usage.cpu_percent);
    json_set_int(run, "memory", (int64_t)control->usage.memory);
    json_set_int(run, "bytes_out", (int64_t)traffic.bytes_out);
    json_set_int(run, "bytes_in", (int64_t)traffic.bytes_in);
    json_set_int(run, "refusals", (int64_t)counts.refusals);
    json_set_int(run, "waited_ms", queue_waited_ms(deps->queue));
    json_set_bool(run, "read_secret", counts.read_secret);
    json_set_bool(run, "has_screen", deps->terminal != NULL);
    json_set_int(run, "dashboards", dashboards);
    json_object_object_add(run, "ports", ports_to_json(deps));
    json_object_object_add(run, "offered_ports", offers_to_json(deps));
}

static void add_current_step(struct json_object *run, struct steps *steps)
{
    AUTO_STEPS_STATUS struct steps_status status = steps_status(steps);
    json_set_text(run, "agent", status.agent);
    json_set_text(run, "activity", status.idle ? "idle" : "working");
    json_set_text(run, "prompt", status.prompt);
    json_set_int(run, "step", step_number(status.step));
    json_set_text(run, "step_summary", status.step ? status.step->record.summary : NULL);
    json_set_int(run, "step_started_ms", status.step ? status.step->record.started_ms : 0);
    json_set_text(run, "answer", status.answer);
}

struct json_object *run_to_json(const struct control *control)
{
    struct json_object *run = run_record_to_json(control->deps->run);
    add_activity(run, control);
    add_current_step(run, control->deps->steps);
    return run;
}

/* These arguments are context, and a run can make megabytes of them. */
static struct json_object *describe_briefly(const struct command *command)
{
    AUTO_STRINGS struct string_list argv = { 0 }, shown = { 0 };
    shell_shorten_wrapper(&command->argv, &argv);
    size_t room = MAX_ARGV_BYTES;
    bool cut = false;
    for (size_t i = 0; i < argv.count && !cut; i++) {
        const char *word = argv.items[i];
        size_t length = strnlen(word, room);
        cut = length == room;
        string_list_give(&shown, string_format("%.*s%s", (int)length, word, cut ? "..." : ""));
        room -= length + 1;
    }
    struct json_object *brief = json_object_new_object();
    json_set_int(brief, "pid", command->pid);
    json_set_strings(brief, "argv", &shown);
    if (cut)
        json_set_bool(brief, "cut", true);
    return brief;
}

struct json_object *command_to_json(const struct command *command)
{
    struct json_object *object = describe_briefly(command);
    int status = command->status;
    json_set_int(object, "serial", (int64_t)command->serial);
    json_set_int(object, "parent", command->parent ? (int64_t)command->parent->serial : 0);
    json_set_int(object, "started_ms", command->started_ms);
    json_set_int(object, "ended_ms", command->ended_ms);
    json_object_object_add(object, "status", status < 0 ? NULL : json_object_new_int(status));
    return object;
}

static struct json_object *describe_ancestry(const struct command *command)
{
    const struct command *line[MAX_ANCESTORS];
    size_t count = 0;
    for (; command && count < MAX_ANCESTORS; command = command->parent)
        if (command->argv.count)
            line[count++] = command;
    struct json_object *ancestry = json_object_new_array();
    while (count--)
        json_object_array_add(ancestry, describe_briefly(line[count]));
    return ancestry;
}

static void add_suggestions(struct json_object *object, const struct control_deps *deps,
                            const struct question *question)
{
    const struct request *request = question->request;
    AUTO_STRINGS struct string_list patterns = { 0 };
    struct policy *policy = decider_policy(deps->decider);
    size_t suggested = policy_patterns(policy, request, question->sensitive, &patterns);
    policy_unref(policy);
    AUTO_FREE char *line = NULL;
    if (suggested < patterns.count && !question->despite_rules && !request_leaves_sandbox(request))
        line = policy_line(VERDICT_ALLOW, request, patterns.items[suggested]);
    json_set_strings(object, "patterns", &patterns);
    json_set_int(object, "suggested", (int64_t)suggested);
    json_set_text(object, "suggestion", line);
    AUTO_FREE char *warning =
        inspector_warning(deps->net->deps.inspector, request, policy_warning(request));
    json_set_text(object, "warning", warning);
}

/* Where the asker is now, which a shell's `cd` changes without a new command. */
static char *find_cwd(const struct question *question)
{
    if (question->request->cwd)
        return string_copy(question->request->cwd);
    AUTO_FREE char *link = string_format("/proc/%d/cwd", question->pid);
    char cwd[PATH_MAX];
    ssize_t length = readlink(link, cwd, sizeof cwd);
    if (length > 0)
        return memory_copy(cwd, (size_t)length);
    return string_copy(question->command ? question->command->cwd : NULL);
}

static void add_asking_step(struct json_object *object, const struct question *question)
{
    const struct run_step *step = question->step;
    json_set_int(object, "step", step_number(step));
    json_set_text(object, "prompt", step ? step->prompt : NULL);
    json_set_text(object, "intent", step ? step->record.intent : NULL);
    json_set_text(object, "tool", step ? step->record.tool : NULL);
    json_set_text(object, "step_summary", step ? step->record.summary : NULL);

    const struct string_list *argv = &question->command->argv;
    AUTO_FREE char *command = shell_unwrap(argv) ?: shell_join(argv);
    bool cut = strlen(command) > MAX_ARGV_BYTES;
    AUTO_FREE char *shown = string_format("%.*s%s", MAX_ARGV_BYTES, command, cut ? "..." : "");
    json_set_text(object, "command", shown);
}

struct json_object *question_to_json(const struct control_deps *deps,
                                     const struct question *question)
{
    const struct request *request = question->request;
    AUTO_FREE char *cwd = find_cwd(question);
    struct json_object *object = json_object_new_object();
    json_set_int(object, "id", question->id);
    json_set_int(object, "run", deps->run->id);
    json_set_text(object, "run_name", deps->run->name);
    json_set_text(object, "kind", kind_name(request->kind));
    json_set_text(object, "op", op_name(request->op));
    json_set_text(object, "target", request->target);
    json_set_text(object, "other", request->other);
    json_set_bool(object, "directory", request->directory);
    json_set_text(object, "address", request->address);
    json_set_bool(object, "maskable", request->maskable);
    if (request->kind == KIND_EXEC) {
        json_set_strings(object, "argv", &request->argv);
        json_set_text(object, "program", request->program);
    }
    json_set_int(object, "pid", question->pid);
    json_set_int(object, "count", question->count);
    json_set_bool(object, "sensitive", question->sensitive);
    json_set_text(object, "rule", question->rule);
    json_set_text(object, "rule_origin", question->rule_origin);
    json_set_text(object, "cwd", cwd);
    json_object_object_add(object, "ancestry", describe_ancestry(question->command));
    json_set_int(object, "asked_ms", question->asked_ms);
    json_set_int(object, "deadline_ms", question->deadline_ms);
    add_asking_step(object, question);
    add_suggestions(object, deps, question);
    consequences_add(object, deps, question);
    return object;
}
