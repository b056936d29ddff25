#include "supervisor/rules/worktree_settings.h"

#include "share/base/memory.h"
#include "supervisor/rules/environment.h"

/* With the first two, gc packs unreachable objects too, so its new packs can replace the old ones.
 * Locks are held for longer than usual, while a change is checked. Automatic maintenance is left to
 * the person's git: a repack in the background can make another run's git fail. */
#define SETTINGS                                                                                   \
    "'gc.cruftPacks=true' 'gc.pruneExpire=never' 'core.filesRefLockTimeout=5000' "                 \
    "'core.packedRefsTimeout=10000' 'reftable.lockTimeout=10000' 'maintenance.auto=false'"

/* Not GIT_CONFIG_KEY_N: some agents drop the variables with KEY in their names, and git then fails.
 */
void worktree_settings_add(struct string_list *environment)
{
    const char *given = environment_get(environment, "GIT_CONFIG_PARAMETERS");
    AUTO_FREE char *all = string_format(SETTINGS "%s%s", given && *given ? " " : "", given ?: "");
    environment_set(environment, "GIT_CONFIG_PARAMETERS", all);
}
