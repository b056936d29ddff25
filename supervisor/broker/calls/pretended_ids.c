#include "supervisor/broker/calls/pretended_ids.h"

#include "share/base/memory.h"
#include "supervisor/broker/calls/file_call.h"
#include "supervisor/broker/serve/broker_state.h"

#include <string.h>

enum { MAX_ID_SETS = 1024 };
enum { REAL, EFFECTIVE, SAVED, ID_ROLES };

static const uint32_t unchanged = UINT32_MAX;

struct id_set {
    uint32_t ids[2][ID_ROLES]; /* by IDS_OF_USER or IDS_OF_GROUP */
    uint32_t keeps_rights;     /* root has used PR_SET_KEEPCAPS; this type leaves no padding */
};

/* Each set that the run has used. The first has the real ids. A process's soft limit lies as far
 * below its hard one as its set's index. */
struct pretended_ids {
    pthread_mutex_t lock;
    struct id_set sets[MAX_ID_SETS];
    size_t count;
};

struct pretended_ids *pretended_ids_new(void)
{
    struct pretended_ids *table = memory_new(sizeof *table);
    pthread_mutex_init(&table->lock, NULL);
    uid_t user = geteuid();
    gid_t group = getegid();
    table->sets[table->count++] =
        (struct id_set){ .ids = { { user, user, user }, { group, group, group } } };
    return table;
}

static const struct id_set *real_set(const struct call *call)
{
    return call->broker->ids->sets;
}

static const struct id_set *current_set(const struct call *call)
{
    struct pretended_ids *table = call->broker->ids;
    struct rlimit limit = { 0, 0 };
    prlimit(call->tid, IDS_RESOURCE, NULL, &limit);
    rlim_t index = limit.rlim_max - limit.rlim_cur;
    pthread_mutex_lock(&table->lock);
    const struct id_set *set = &table->sets[index < table->count ? index : 0];
    pthread_mutex_unlock(&table->lock);
    return set;
}

static int take_set(struct call *call, const struct id_set *set)
{
    struct pretended_ids *table = call->broker->ids;
    size_t index = 0;
    pthread_mutex_lock(&table->lock);
    while (index < table->count && memcmp(&table->sets[index], set, sizeof *set) != 0)
        index++;
    if (index == table->count && index < MAX_ID_SETS)
        table->sets[table->count++] = *set;
    pthread_mutex_unlock(&table->lock);

    struct rlimit limit;
    if (prlimit(call->tid, IDS_RESOURCE, NULL, &limit) < 0)
        return -errno;
    if (index == MAX_ID_SETS || limit.rlim_max < index)
        return -EAGAIN;
    if (!call_is_valid(call))
        return CALL_GONE;
    limit.rlim_cur = limit.rlim_max - index;
    return result_of(prlimit(call->tid, IDS_RESOURCE, &limit, NULL));
}

static bool is_root(const struct id_set *set)
{
    return set->ids[IDS_OF_USER][EFFECTIVE] == 0;
}

static bool may_take_any(const struct id_set *set)
{
    return is_root(set) || set->keeps_rights;
}

bool pretended_ids_is_root(struct call *call)
{
    return call->broker->ids && is_root(current_set(call));
}

bool pretended_ids_may_chown(struct call *call, uid_t user, gid_t group)
{
    if (!call->broker->ids)
        return false;
    const struct id_set *set = current_set(call);
    bool names_own_ids = (user == unchanged || user == set->ids[IDS_OF_USER][EFFECTIVE]) &&
                         (group == unchanged || group == set->ids[IDS_OF_GROUP][EFFECTIVE]);
    return is_root(set) || (set != real_set(call) && names_own_ids);
}

int pretended_ids_become_root(struct call *call)
{
    return call->broker->ids ? take_set(call, &(struct id_set){ 0 }) : -EINVAL;
}

bool pretended_ids_root_owns(struct call *call, uint64_t mount)
{
    return pretended_ids_is_root(call) &&
           hash_table_get(&call->broker->fs.system_mounts, &mount, sizeof mount);
}

int pretended_ids_keep_rights(struct call *call)
{
    struct id_set set = *current_set(call);
    set.keeps_rights = call->args[1] && may_take_any(&set);
    return take_set(call, &set) ?: CALL_CONTINUE;
}

void pretended_ids_before_exec(struct call *call)
{
    const struct id_set *before = call->broker->ids ? current_set(call) : NULL;
    if (!before || before == real_set(call))
        return;
    struct id_set set = is_root(before) || is_root(real_set(call)) ? *before : *real_set(call);
    set.keeps_rights = false;
    take_set(call, &set);
}

static size_t kind_of(const struct call *call)
{
    return call_flags(call) & IDS_OF_GROUP;
}

/* A result here is an int, which a real id may not fit. The kernel gives those. */
int serve_get_id(struct call *call)
{
    const struct id_set *set = current_set(call);
    uint32_t id = set->ids[kind_of(call)][call_flags(call) & IDS_EFFECTIVE ? EFFECTIVE : REAL];
    return set == real_set(call) || id > INT_MAX ? CALL_CONTINUE : (int)id;
}

int serve_get_ids(struct call *call)
{
    const struct id_set *set = current_set(call);
    if (set == real_set(call))
        return CALL_CONTINUE;
    int result = 0;
    for (size_t i = 0; i < ID_ROLES && result == 0; i++)
        result = call_write(call, call->args[i], &set->ids[kind_of(call)][i], sizeof(uint32_t));
    return result;
}

/* A pretended user is in one group. */
int serve_getgroups(struct call *call)
{
    const struct id_set *set = current_set(call);
    int size = (int)call->args[0];
    if (set == real_set(call) || size < 0)
        return CALL_CONTINUE;
    const uint32_t *group = &set->ids[IDS_OF_GROUP][EFFECTIVE];
    int result = size ? call_write(call, call->args[1], group, sizeof *group) : 0;
    return result < 0 ? result : 1;
}

int serve_setgroups(struct call *call)
{
    return may_take_any(current_set(call)) ? 0 : -EPERM;
}

/* Only root may take an id that it does not have in one of the three roles. */
static int change_ids(struct call *call, const struct id_set *before, const uint32_t *wanted)
{
    const uint32_t *held = before->ids[kind_of(call)];
    struct id_set after = *before;
    for (size_t i = 0; i < ID_ROLES; i++) {
        uint32_t id = wanted[i];
        if (id == unchanged)
            continue;
        if (!may_take_any(before) && id != held[REAL] && id != held[EFFECTIVE] && id != held[SAVED])
            return -EPERM;
        after.ids[kind_of(call)][i] = id;
    }
    return take_set(call, &after);
}

int serve_set_id(struct call *call)
{
    const struct id_set *set = current_set(call);
    uint32_t id = (uint32_t)call->args[0];
    uint32_t others = may_take_any(set) ? id : unchanged;
    return id == unchanged ? -EINVAL : change_ids(call, set, (uint32_t[]){ others, id, others });
}

int serve_set_two_ids(struct call *call)
{
    const struct id_set *set = current_set(call);
    const uint32_t *held = set->ids[kind_of(call)];
    uint32_t real = (uint32_t)call->args[0];
    uint32_t effective = (uint32_t)call->args[1];
    uint32_t saved = unchanged;
    if (real != unchanged || (effective != unchanged && effective != held[REAL]))
        saved = effective == unchanged ? held[EFFECTIVE] : effective;
    return change_ids(call, set, (uint32_t[]){ real, effective, saved });
}

int serve_set_three_ids(struct call *call)
{
    const uint64_t *args = call->args;
    return change_ids(call, current_set(call),
                      (uint32_t[]){ (uint32_t)args[0], (uint32_t)args[1], (uint32_t)args[2] });
}
