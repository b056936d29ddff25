#include "supervisor/decide/decide.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/units.h"
#include "supervisor/decide/once_grants.h"
#include "supervisor/decide/printed_files.h"
#include "supervisor/decide/program_folders.h"
#include "supervisor/decide/question_scope.h"
#include "supervisor/decide/refusal_message.h"
#include "supervisor/decide/saves.h"
#include "supervisor/process/process_table.h"
#include "supervisor/sandbox/plan/mount_plan.h"

#include <string.h>

enum { MAX_TIMED_OUT = 10000 };

struct decider {
    enum on_ask on_ask;
    struct audit_writer *writer;
    const char *home;
    char *program; /* for program_folders_question */
    struct refusal_messages *refusals;
    struct saves *saves;
    struct printed_files *printed_files;
    struct secret_reads *secret_reads;
    atomic_ullong refusal_count;
    atomic_ullong guarded_writes;
    atomic_llong secret_read_ms;

    pthread_mutex_t lock;
    struct policy *policy;
    struct hash_table timed_out;
};

void ruling_release(struct ruling *ruling)
{
    if (ruling->policy)
        policy_unref(TAKE(ruling->policy));
}

void ruling_copy(struct ruling *to, const struct ruling *from)
{
    *to = *from;
    if (to->policy)
        policy_ref(to->policy);
}

struct decider *decider_new(struct policy *policy, enum on_ask on_ask, struct audit_writer *writer,
                            const char *home)
{
    struct decider *decider = memory_new(sizeof *decider);
    decider->on_ask = on_ask;
    decider->writer = writer;
    decider->home = home;
    decider->refusals = refusal_messages_new();
    decider->saves = saves_new();
    decider->printed_files = printed_files_new();
    decider->secret_reads = secret_reads_new();
    decider->policy = policy_ref(policy);
    pthread_mutex_init(&decider->lock, NULL);
    return decider;
}

void decider_name_program(struct decider *decider, const struct audit_run *run)
{
    decider->program = program_folders_name(run);
}

void decider_use_policy(struct decider *decider, struct policy *policy)
{
    pthread_mutex_lock(&decider->lock);
    struct policy *old = decider->policy;
    decider->policy = policy_ref(policy);
    pthread_mutex_unlock(&decider->lock);
    policy_unref(old);
}

struct policy *decider_policy(struct decider *decider)
{
    pthread_mutex_lock(&decider->lock);
    struct policy *policy = policy_ref(decider->policy);
    pthread_mutex_unlock(&decider->lock);
    return policy;
}

bool decider_rules_allow(enum kind kind, const char *path, void *decider)
{
    AUTO_POLICY struct policy *policy = decider_policy(decider);
    return kind == KIND_READ ? policy_allows_read(policy, path)
                             : policy_anyone_can_write(policy, path);
}

struct decider_counts decider_counts(struct decider *decider)
{
    return (struct decider_counts){ decider->refusal_count, decider->secret_read_ms != 0,
                                    decider->guarded_writes };
}

struct secret_reads *decider_secret_reads(struct decider *decider)
{
    return decider->secret_reads;
}

struct saves *decider_saves(struct decider *decider)
{
    return decider->saves;
}

static struct request with_secret_state(const struct decider *decider,
                                        const struct request *request)
{
    struct request known = *request;
    known.tainted_ms = decider->secret_read_ms;
    known.tainted = known.tainted_ms != 0;
    return known;
}

/* Fills the actor if that is still to be done. Returns the command that it borrows from, or NULL.
 */
static struct command *add_actor(struct process *process, struct request *request)
{
    if (request->actor.kind != ACTOR_EVERYONE)
        return NULL;
    struct command *command = process_command(process);
    request->actor = command_actor(command, process_is_agent(process));
    return command;
}

struct request *decide_copy_request(struct process *process, const struct request *request)
{
    struct request known = *request;
    struct command *command = add_actor(process, &known);
    struct request *copy = request_copy(&known);
    command_unref(command);
    return copy;
}

void decide_by_rules(struct decider *decider, struct process *process,
                     const struct request *request, struct ruling *ruling)
{
    struct request known = with_secret_state(decider, request);
    *ruling = (struct ruling){ .policy = decider_policy(decider) };
    struct command *command =
        policy_names_actors(ruling->policy) ? add_actor(process, &known) : NULL;
    ruling->decision = policy_decide(ruling->policy, &known);
    if (ruling->decision.verdict == VERDICT_ASK && ruling->decision.by_content)
        ruling->decision.in_allowed |= once_grant_of_new_folder(process, request) != 0;
    ruling->by = ruling->decision.rule ? BY_RULE : BY_DEFAULT;
    command_unref(command);
}

bool decide_is_temporary(struct process *process, const struct request *request)
{
    struct command *command = process_command(process);
    bool temporary = scope_is_temporary(command, request);
    command_unref(command);
    return temporary;
}

bool decide_removes_tree(struct decider *decider, struct process *process, const char *folder)
{
    struct command *command = process_command(process);
    bool removes = scope_removes_tree(command, folder);
    command_unref(command);
    return removes && scope_is_narrow(folder, decider->home);
}

static bool makes_temporary(struct process *process, const struct request *request)
{
    return request->op == OP_CREATE && !request->digest && decide_is_temporary(process, request);
}

/* The write to the file that a new temporary file will replace. NULL if that file is unknown or
 * denied, or if the temporary name is itself sensitive by a different rule. */
static struct request *final_request(struct decider *decider, struct process *process,
                                     const struct request *request, const struct ruling *ruling,
                                     struct ruling *final_ruling)
{
    struct command *command = process_command(process);
    AUTO_FREE char *path = scope_final_path(command, request->target);
    command_unref(command);
    if (!path)
        return NULL;
    struct request final = { KIND_WRITE, access(path, F_OK) == 0 ? OP_MODIFY : OP_CREATE,
                             .target = path };
    decide_by_rules(decider, process, &final, final_ruling);
    const struct decision *own = &ruling->decision;
    const struct decision *other = &final_ruling->decision;
    bool same_sensitivity = !own->sensitive || (other->sensitive && own->rule == other->rule);
    return same_sensitivity && other->verdict != VERDICT_DENY ? decide_copy_request(process, &final)
                                                              : NULL;
}

/* Whoever may write a file may make a temporary sibling to replace it with. */
static bool decide_by_final_file(struct decider *decider, struct process *process,
                                 const struct request *request, struct ruling *ruling)
{
    AUTO_RULING struct ruling final_ruling = { 0 };
    struct request *final = final_request(decider, process, request, ruling, &final_ruling);
    bool allowed = final && (final_ruling.decision.verdict == VERDICT_ALLOW ||
                             once_grant_apply(process, final, &final_ruling));
    /* If the person must be asked, the question is about the final file and takes its
     * sensitivity. */
    if (allowed || (final && final_ruling.decision.sensitive)) {
        ruling_release(ruling);
        ruling_copy(ruling, &final_ruling);
    }
    if (allowed && !ruling->decision.sensitive)
        saves_add(decider->saves, request->target, final, &final_ruling);
    request_free(final);
    if (!allowed)
        return false;
    struct ruling kept = final_ruling;
    kept.by = kept.by == BY_RULE ? BY_DEFAULT : kept.by;
    once_grant_add(process, request, false, &kept);
    return true;
}

/* An answer about a temporary file covers the rest of the save in any process. Where a rule allowed
 * the file, it must allow this process too. */
static bool decide_by_save(struct decider *decider, struct process *process,
                           const struct request *request, struct ruling *ruling)
{
    int64_t answer;
    AUTO_FREE char *allowed =
        ruling->decision.sensitive ? NULL : saves_find(decider->saves, request, &answer);
    if (!allowed)
        return false;
    AUTO_RULING struct ruling final = { 0 };
    decide_by_rules(decider, process, &(struct request){ KIND_WRITE, OP_MODIFY, .target = allowed },
                    &final);
    if (final.decision.verdict == VERDICT_DENY || final.decision.sensitive ||
        (final.decision.verdict == VERDICT_ASK && !answer))
        return false;
    ruling->decision.verdict = VERDICT_ALLOW;
    ruling->by = answer ? BY_PERSON : BY_DEFAULT;
    ruling->request_id = answer;
    return true;
}

void decide_note_answer(struct decider *decider, struct process *process,
                        const struct request *request, const struct request *question,
                        const struct ruling *answer)
{
    if (answer->decision.verdict != VERDICT_ALLOW || !makes_temporary(process, request))
        return;
    /* A name that `tar` or `cp -r` brings along only looks temporary. */
    struct command *command = process_command(process);
    AUTO_FREE char *walked = scope_folder(command, request->target);
    command_unref(command);
    if (!walked)
        saves_add(decider->saves, request->target, question, answer);
}

static struct request *own_folders_question(struct decider *decider, struct process *process,
                                            const struct request *request,
                                            const struct ruling *ruling)
{
    if (!decider->program || ruling->decision.sensitive || request->kind > KIND_WRITE)
        return NULL;
    AUTO_POLICY struct policy *policy = decider_policy(decider);
    struct request *known = decide_copy_request(process, request);
    struct request *question =
        program_folders_question(policy, decider->home, decider->program, known);
    request_free(known);
    return question;
}

static bool decide_by_own_folders(struct decider *decider, struct process *process,
                                  const struct request *request, struct ruling *ruling)
{
    struct request *question = own_folders_question(decider, process, request, ruling);
    bool answered = question && once_grant_apply(process, question, ruling);
    request_free(question);
    return answered;
}

struct request *decide_question(struct decider *decider, struct process *process,
                                const struct request *request, const struct ruling *ruling)
{
    struct request question = with_secret_state(decider, request);
    if (request->kind > KIND_WRITE || ruling->despite_rules)
        return decide_copy_request(process, &question);
    struct request *instead = own_folders_question(decider, process, request, ruling);
    if (!instead && !ruling->decision.sensitive)
        instead = saves_edit_question(decider, process, request);
    if (instead)
        return instead;
    AUTO_RULING struct ruling other = { 0 };
    bool temporary = makes_temporary(process, request);
    struct request *final =
        temporary ? final_request(decider, process, request, ruling, &other) : NULL;
    if (final || ruling->decision.sensitive)
        return final ? final : decide_copy_request(process, &question);

    struct command *command = process_command(process);
    AUTO_FREE char *folder = scope_folder(command, request->target);
    command_unref(command);
    if (!folder && (temporary || (request->op == OP_MKDIR && scope_is_random(request))))
        folder = path_parent(request->target);
    struct request wide = { request->kind, request->op, folder, .directory = true };
    if (!folder || !scope_is_narrow(folder, decider->home))
        return decide_copy_request(process, &question);
    /* A rename or mkdir would read as one of the folder itself, so a write within it is shown as a
     * modify or a delete. */
    if (request->kind == KIND_WRITE && request->op != OP_DELETE)
        wide.op = OP_MODIFY;
    return decide_copy_request(process, &wide);
}

bool decide_note_timeout(struct decider *decider, const struct request *question)
{
    AUTO_BUFFER struct buffer key = { 0 };
    request_add_key(&key, question);
    pthread_mutex_lock(&decider->lock);
    bool first = decider->timed_out.count < MAX_TIMED_OUT &&
                 !hash_table_put(&decider->timed_out, key.data, key.length, decider);
    pthread_mutex_unlock(&decider->lock);
    return first;
}

static bool timed_out_before(struct decider *decider, struct process *process,
                             const struct request *request, const struct ruling *ruling)
{
    pthread_mutex_lock(&decider->lock);
    bool timed_out = decider->timed_out.count;
    pthread_mutex_unlock(&decider->lock);
    if (!timed_out)
        return false;
    struct request *question = decide_question(decider, process, request, ruling);
    AUTO_BUFFER struct buffer key = { 0 };
    request_add_key(&key, question);
    request_free(question);
    pthread_mutex_lock(&decider->lock);
    timed_out = hash_table_get(&decider->timed_out, key.data, key.length);
    pthread_mutex_unlock(&decider->lock);
    return timed_out;
}

static void decide_without_asking(struct decider *decider, struct process *process,
                                  const struct request *request, struct ruling *ruling)
{
    struct decision *decision = &ruling->decision;
    if (decider->on_ask != ON_ASK_WAIT) {
        bool allowed = decider->on_ask == ON_ASK_ALLOW && !decision->sensitive;
        decision->verdict = allowed ? VERDICT_ALLOW : VERDICT_DENY;
        ruling->by = BY_UNATTENDED;
    } else if (timed_out_before(decider, process, request, ruling)) {
        decision->verdict = VERDICT_DENY;
        ruling->by = BY_TIMEOUT;
    }
}

void decide(struct decider *decider, struct process *process, const struct request *request,
            struct ruling *ruling)
{
    decide_by_rules(decider, process, request, ruling);
    if (ruling->decision.verdict != VERDICT_ASK || once_grant_apply(process, request, ruling) ||
        printed_files_apply(decider->printed_files, process, request, ruling) ||
        decide_by_save(decider, process, request, ruling) ||
        decide_by_own_folders(decider, process, request, ruling))
        return;
    if (!makes_temporary(process, request) ||
        !decide_by_final_file(decider, process, request, ruling))
        decide_without_asking(decider, process, request, ruling);
}

void decide_force_ask(struct decider *decider, struct process *process,
                      const struct request *request, const char *why, struct ruling *ruling)
{
    *ruling = (struct ruling){ .decision = { VERDICT_ASK, .sensitive = true },
                               .by = BY_DEFAULT,
                               .despite_rules = true };
    snprintf(ruling->reason, sizeof ruling->reason, "%s", why);
    decide_without_asking(decider, process, request, ruling);
}

static uint64_t record(struct decider *decider, struct process *process,
                       const struct request *request, const struct ruling *ruling,
                       enum verdict verdict, int result)
{
    if (ruling->event) {
        if (result != RESULT_PENDING)
            audit_write_outcome(decider->writer, ruling->event,
                                &(struct audit_outcome){ .result = result });
        return ruling->event;
    }
    struct request known = with_secret_state(decider, request);
    struct command *command = process_command(process);
    uint64_t event = audit_write_event(
        decider->writer,
        &(struct audit_event){ .request = &known,
                               .command = command->serial,
                               .program = command->program,
                               .started = ruling->started,
                               .step = process_step_number(process, request),
                               .pid = process->pid,
                               .verdict = verdict,
                               .by = ruling->by,
                               .rule = ruling->decision.rule,
                               .sensitive = ruling->decision.sensitive,
                               .secret = ruling->decision.secret,
                               .result = result,
                               .request_id = ruling->request_id,
                               .reason = ruling->reason[0] ? ruling->reason : NULL });
    command_unref(command);
    return event;
}

uint64_t decide_record_allowed(struct decider *decider, struct process *process,
                               const struct request *request, const struct ruling *ruling,
                               int result)
{
    if (ruling->decision.secret && result >= 0) {
        decider->secret_read_ms = clock_wall_ms();
        secret_reads_add(decider->secret_reads, process_step_number(process, request),
                         request->target);
    }
    if (result >= 0)
        printed_files_note(decider->printed_files, process, request, ruling);
    if (result == 0)
        saves_note_done(decider->saves, request);
    bool plainly_allowed = ruling->by == BY_RULE || (ruling->by == BY_DEFAULT && !*ruling->reason);
    if (request->kind == KIND_WRITE && !plainly_allowed)
        decider->guarded_writes++;
    return record(decider, process, request, ruling, VERDICT_ALLOW, result);
}

/* The first unattended refusal of a request gets an id, so that it can be made a rule later. */
static int64_t id_if_first_refusal(struct decider *decider, const struct request *request)
{
    int64_t id = decide_note_timeout(decider, request) ? audit_request_id(decider->writer) : 0;
    return id < 0 ? 0 : id;
}

void decide_record_refused(struct decider *decider, struct process *process,
                           const struct request *request, const struct ruling *ruling)
{
    AUTO_FD int errors = process_take_fd(process, STDERR_FILENO);
    decide_record_refused_to(decider, process, request, ruling, errors);
}

void decide_record_refused_to(struct decider *decider, struct process *process,
                              const struct request *request, const struct ruling *ruling,
                              int errors)
{
    if (refusal_repeats_path_search(process, request) && !ruling->event)
        return;
    /* The line names what was, or would have been, asked: so a whole folder takes one. A temporary
     * name is recorded that way too, since a rule may be made of the record. */
    bool was_question = ruling->by != BY_RULE && ruling->by != BY_DEFAULT;
    struct request *question = was_question && request->kind <= KIND_WRITE
                                   ? decide_question(decider, process, request, ruling)
                                   : NULL;
    const struct request *recorded =
        question && (question->folders_of || makes_temporary(process, request)) ? question
                                                                                : request;
    struct ruling named = *ruling;
    if (ruling->by == BY_UNATTENDED)
        named.request_id = id_if_first_refusal(decider, recorded);
    record(decider, process, recorded, &named, VERDICT_DENY, -EACCES);
    struct policy *policy = decider_policy(decider);
    const struct rule *rule = ruling->decision.rule;
    bool declined = rule && rule->declines;
    decider->refusal_count += !declined;
    if (!policy_settings(policy)->quiet_refusals && !declined)
        refusal_message_send(decider->refusals, process, errors, question ?: request, ruling);
    request_free(question);
    policy_unref(policy);
}

void decide_advise(struct decider *decider, struct process *process, const char *advice)
{
    AUTO_POLICY struct policy *policy = decider_policy(decider);
    AUTO_FD int errors = process_take_fd(process, STDERR_FILENO);
    if (!policy_settings(policy)->quiet_refusals)
        refusal_message_advise(decider->refusals, process, errors, advice);
}

char *decider_list_refusals(struct decider *decider, int64_t run, const char *why)
{
    return refusal_messages_list(decider->refusals, run, why);
}
