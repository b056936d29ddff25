#include "supervisor/sandbox/plan/trial_plan.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/trial_rules.h"

void trial_plan_folders(const struct project *project, struct string_list *folders)
{
    const char *const wanted[] = { project->home, project->workspace, project->git_common_dir };
    size_t count = COUNT_OF(wanted) - !project->git_common_dir;
    for (size_t i = 0; i < count; i++) {
        bool is_covered = string_list_contains(folders, wanted[i]);
        for (size_t j = 0; j < count; j++)
            is_covered |= path_within(wanted[i], wanted[j]) && !text_equal(wanted[i], wanted[j]);
        if (!is_covered)
            string_list_add(folders, wanted[i]);
    }
}

void trial_plan(const struct project *project, struct plan *plan)
{
    if (!project->trial)
        return;
    plan->trial = string_copy(project->trial);
    trial_plan_folders(project, &plan->trial_folders);
    trial_rules_clean_environment(&plan->environment, &plan->agent_keys);
    string_list_release(&plan->agent_keys);
}
