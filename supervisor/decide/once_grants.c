#include "supervisor/decide/once_grants.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "supervisor/process/process_table.h"

#include <string.h>

struct once_grant {
    enum verdict verdict;
    enum decided_by by;
    bool sensitive;
    bool below;
    bool masked;
    bool for_content; /* the question was about giving the file new content */
    int64_t request_id;
    char reason[MAX_REASON + 1];
};

struct new_folder {
    int64_t request_id;
    char path[];
};

static void add_part(struct buffer *key, const char *text)
{
    buffer_add(key, text ? text : "", text ? strlen(text) + 1 : 1);
}

/* A program's folders are one question, whichever of them it is about. */
static const char *key_target(const struct request *request)
{
    return request->folders_of ?: request->target;
}

/* It ends with the target, so that cutting it gives the key of a folder above. */
static void add_target_key(struct buffer *key, const struct request *request, enum kind kind)
{
    add_part(key, request_leaves_sandbox(request) ? op_name(request->op) : kind_name(kind));
    add_part(key, request->address);
    add_part(key, request->digest);
    add_part(key, request->program);
    add_part(key, request->cwd);
    buffer_add_text(key, key_target(request));
}

void request_add_key(struct buffer *key, const struct request *request)
{
    /* A file is asked about in the same words whether or not it exists yet. */
    add_part(key, op_name(request->op == OP_CREATE ? OP_MODIFY : request->op));
    add_part(key, request->other);
    /* What moves with a directory is checked too, so an answer about a file does not cover one. */
    if (request->op == OP_RENAME || request->op == OP_LINK)
        buffer_add_byte(key, (char)(request->directory + 2 * request->arriving));
    add_target_key(key, request, request->kind);
}

static void note_new_folder(struct process *process, const char *path, int64_t request_id)
{
    struct new_folder *none = NULL, *folder = memory_new(sizeof *folder + strlen(path) + 1);
    folder->request_id = request_id;
    memcpy(folder->path, path, strlen(path));
    struct command *command = process_command(process);
    if (!atomic_compare_exchange_strong(&command->new_folder, &none, folder))
        free(folder);
    command_unref(command);
}

int64_t once_grant_of_new_folder(struct process *process, const struct request *request)
{
    if (!process || request->kind > KIND_WRITE)
        return 0;
    int64_t request_id = 0;
    struct command *own = process_command(process);
    for (struct command *command = own; command && !request_id; command = command->parent) {
        const struct new_folder *folder = command->new_folder;
        if (folder && !command->ended_ms && path_within(request->target, folder->path))
            request_id = folder->request_id;
    }
    command_unref(own);
    return request_id;
}

static bool gives_content(const struct request *request)
{
    return request->op == OP_CREATE || request->op == OP_MODIFY || request->op == OP_SYMLINK ||
           request->op == OP_MKDIR || request->arriving;
}

void once_grant_add(struct process *process, const struct request *question, bool below,
                    const struct ruling *answer)
{
    struct once_grant *grant = memory_new(sizeof *grant);
    *grant = (struct once_grant){ answer->decision.verdict,   answer->by,
                                  answer->decision.sensitive, below || question->op == OP_MKDIR,
                                  answer->decision.masked,    gives_content(question),
                                  answer->request_id,         "" };
    memcpy(grant->reason, answer->reason, sizeof grant->reason);
    if (question->op == OP_MKDIR && grant->verdict == VERDICT_ALLOW && !grant->sensitive &&
        !question->folders_of && !process_is_agent(process))
        note_new_folder(process, question->target, answer->request_id);
    AUTO_BUFFER struct buffer key = { 0 };
    struct request covered = *question;
    if (grant->verdict == VERDICT_DENY)
        covered.program = NULL;
    add_target_key(&key, &covered, question->kind);
    pthread_mutex_lock(&process->lock);
    free(hash_table_put(&process->grants, key.data, key.length, grant));
    pthread_mutex_unlock(&process->lock);
}

/* Permission to move, remove or chmod a guarded file does not cover content that nobody has seen.
 */
static bool covers(const struct once_grant *grant, const struct request *request,
                   const struct decision *guard)
{
    if (guard->by_content && gives_content(request) && grant->verdict == VERDICT_ALLOW &&
        !grant->for_content)
        return false;
    return (!guard->sensitive || grant->sensitive) && (!grant->masked || request->maskable);
}

static bool find(struct process *process, const struct request *request, enum kind kind,
                 const struct decision *guard, struct once_grant *found)
{
    AUTO_BUFFER struct buffer key = { 0 };
    add_target_key(&key, request, kind);
    size_t start = key.length - strlen(key_target(request));
    for (size_t length = key.length; length > start; length--) {
        bool exact = length == key.length;
        if (!exact && (kind > KIND_WRITE || key.data[length] != '/'))
            continue;
        struct once_grant *grant = hash_table_get(&process->grants, key.data, length);
        if (!grant || (!exact && !grant->below) || !covers(grant, request, guard))
            continue;
        *found = *grant;
        if (kind == KIND_EXEC && grant->verdict == VERDICT_ALLOW)
            free(hash_table_remove(&process->grants, key.data, length));
        return true;
    }
    return false;
}

bool once_grant_apply(struct process *process, const struct request *request, struct ruling *ruling)
{
    struct once_grant grant;
    const struct decision *guard = &ruling->decision;
    bool sensitive = guard->sensitive;
    /* After a refusal, a search of PATH goes on to the next program of that name. */
    struct request any_program = *request;
    any_program.program = NULL;
    pthread_mutex_lock(&process->lock);
    bool found = find(process, request, request->kind, guard, &grant) ||
                 (request->program && find(process, &any_program, request->kind, guard, &grant)) ||
                 (request->kind == KIND_READ && find(process, request, KIND_WRITE, guard, &grant) &&
                  grant.verdict == VERDICT_ALLOW && (!sensitive || !grant.below));
    pthread_mutex_unlock(&process->lock);
    if (!found)
        grant =
            (struct once_grant){ VERDICT_ALLOW, BY_PERSON,
                                 .request_id =
                                     sensitive ? 0 : once_grant_of_new_folder(process, request) };
    if (!found && !grant.request_id)
        return false;
    ruling->decision.verdict = grant.verdict;
    ruling->decision.masked = grant.masked;
    ruling->decision.secret &= !grant.masked;
    ruling->by = grant.by;
    ruling->request_id = grant.request_id;
    memcpy(ruling->reason, grant.reason, sizeof ruling->reason);
    return true;
}
