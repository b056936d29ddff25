#include "supervisor/decide/printed_files.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/units.h"
#include "supervisor/decide/question_scope.h"

#include <pthread.h>
#include <string.h>

enum { VALID_MS = 60 * 1000, MAX_FILES = 1000 };

struct printed_file {
    int64_t request_id;
    int64_t until_ms;
    bool sensitive;
    bool masked;
};

struct printed_files {
    pthread_mutex_t lock;
    struct hash_table by_path;
};

struct printed_files *printed_files_new(void)
{
    struct printed_files files = { .lock = PTHREAD_MUTEX_INITIALIZER };
    return memory_copy(&files, sizeof files);
}

void printed_files_note(struct printed_files *files, struct process *process,
                        const struct request *request, const struct ruling *ruling)
{
    if (request->op != OP_READ || ruling->by != BY_PERSON)
        return;
    if (process_is_agent(process)) {
        pthread_mutex_lock(&files->lock);
        free(hash_table_remove(&files->by_path, request->target, strlen(request->target)));
        pthread_mutex_unlock(&files->lock);
        return;
    }
    struct command *command = process_command(process);
    bool prints = scope_prints_file(command, request->target);
    command_unref(command);
    if (!prints)
        return;
    const struct printed_file file = { ruling->request_id, clock_steady_ms() + VALID_MS,
                                       ruling->decision.sensitive, ruling->decision.masked };
    pthread_mutex_lock(&files->lock);
    if (files->by_path.count >= MAX_FILES)
        hash_table_release(&files->by_path, free);
    free(hash_table_put(&files->by_path, request->target, strlen(request->target),
                        memory_copy(&file, sizeof file)));
    pthread_mutex_unlock(&files->lock);
}

bool printed_files_apply(struct printed_files *files, const struct process *process,
                         const struct request *request, struct ruling *ruling)
{
    struct decision *decision = &ruling->decision;
    /* An `ask` with --by may be meant for the agent in particular. */
    if (request->op != OP_READ || !process_is_agent(process) ||
        (decision->rule && decision->rule->by))
        return false;
    size_t length = strlen(request->target);
    pthread_mutex_lock(&files->lock);
    const struct printed_file *found = hash_table_get(&files->by_path, request->target, length);
    bool covers = found && clock_steady_ms() < found->until_ms &&
                  (found->sensitive || !decision->sensitive) &&
                  (request->maskable || !found->masked);
    if (covers) {
        decision->verdict = VERDICT_ALLOW;
        decision->masked = found->masked;
        decision->secret &= !found->masked;
        ruling->by = BY_PERSON;
        ruling->request_id = found->request_id;
    }
    pthread_mutex_unlock(&files->lock);
    return covers;
}
