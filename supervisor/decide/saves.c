#include "supervisor/decide/saves.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/decide/question_scope.h"
#include "supervisor/process/process_table.h"

#include <pthread.h>
#include <unistd.h>

enum { MAX_SAVES = 10000 };

struct save {
    int64_t answer;
    bool is_folder;
    char allowed[];
};

struct saves {
    pthread_mutex_t lock;
    struct hash_table by_temporary;
    struct hash_table reserved; /* the latest temporary name, by the file that it is for */
};

struct saves *saves_new(void)
{
    struct saves saves = { .lock = PTHREAD_MUTEX_INITIALIZER };
    return memory_copy(&saves, sizeof saves);
}

void saves_add(struct saves *saves, const char *temporary, const struct request *question,
               const struct ruling *ruling)
{
    if (ruling->decision.sensitive)
        return;
    size_t size = strlen(question->target) + 1;
    struct save *save = memory_new(sizeof *save + size);
    save->answer = ruling->by == BY_PERSON ? ruling->request_id : 0;
    save->is_folder = question->directory;
    memcpy(save->allowed, question->target, size);
    pthread_mutex_lock(&saves->lock);
    if (saves->by_temporary.count >= MAX_SAVES)
        hash_table_release(&saves->by_temporary, free);
    free(hash_table_put(&saves->by_temporary, temporary, strlen(temporary), save));
    pthread_mutex_unlock(&saves->lock);
}

/* None of these puts another file, a folder or a symlink under the temporary name. */
static bool is_step(const struct request *request)
{
    static const bool steps[OP_COUNT] = {
        [OP_READ] = true,  [OP_MODIFY] = true, [OP_DELETE] = true, [OP_RENAME] = true,
        [OP_CHMOD] = true, [OP_CHOWN] = true,  [OP_TIMES] = true,  [OP_XATTR] = true,
    };
    return steps[request->op] && !request->directory;
}

char *saves_find(struct saves *saves, const struct request *request, int64_t *answer)
{
    if (!is_step(request))
        return NULL;
    const char *temporary = request->arriving ? request->other : request->target;
    pthread_mutex_lock(&saves->lock);
    const struct save *save = hash_table_get(&saves->by_temporary, temporary, strlen(temporary));
    bool covers = save && (!request->arriving ||
                           (save->is_folder ? path_within(request->target, save->allowed)
                                            : text_equal(request->target, save->allowed)));
    char *allowed = covers ? string_copy(save->allowed) : NULL;
    *answer = covers ? save->answer : 0;
    pthread_mutex_unlock(&saves->lock);
    return allowed;
}

void saves_note_done(struct saves *saves, const struct request *request)
{
    if (request->op != OP_DELETE && request->op != OP_RENAME)
        return;
    pthread_mutex_lock(&saves->lock);
    free(hash_table_remove(&saves->by_temporary, request->target, strlen(request->target)));
    pthread_mutex_unlock(&saves->lock);
}

bool saves_reserve(struct saves *saves, const char *file, const char *temporary)
{
    pthread_mutex_lock(&saves->lock);
    const char *last = hash_table_get(&saves->reserved, file, strlen(file));
    bool is_free = !last || text_equal(last, temporary) || access(last, F_OK) < 0;
    if (is_free)
        free(hash_table_put(&saves->reserved, file, strlen(file), string_copy(temporary)));
    pthread_mutex_unlock(&saves->lock);
    return is_free;
}

struct request *saves_edit_question(struct decider *decider, struct process *process,
                                    const struct request *request)
{
    if (request->op != OP_READ)
        return NULL;
    struct command *command = process_command(process);
    bool edits = scope_edits_in_place(command, request->target);
    command_unref(command);
    if (!edits)
        return NULL;
    struct request write = { KIND_WRITE, OP_MODIFY, .target = request->target };
    AUTO_RULING struct ruling written = { 0 };
    decide_by_rules(decider, process, &write, &written);
    bool is_plain_question = written.decision.verdict == VERDICT_ASK && !written.decision.sensitive;
    return is_plain_question ? decide_copy_request(process, &write) : NULL;
}
