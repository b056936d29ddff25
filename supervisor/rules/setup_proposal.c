/* setup_proposal.c - finds what a file of settings would name, before it has its new content. */
#include "supervisor/rules/setup_internal.h"

#include "policies/content/named_scripts.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

/* Saves a scan for most guarded files of a project, such as its skills. */
static bool may_be_scanned(const struct setup *setup, const struct setup_proposal *proposal)
{
    if (proposal->symlink || !path_within(proposal->path, setup->place.workspace))
        return true;
    AUTO_FREE char *folder = path_parent(proposal->path);
    struct scan_record record;
    for (size_t offset = 0; setup_next_record(setup, &offset, &record);) {
        if (record.type == RECORD_GUARD && record.more.length && text_equal(record.path, folder))
            return true;
        if (record.type != RECORD_SCANNED)
            continue;
        AUTO_STRINGS struct string_list links = { 0 }, names = { 0 };
        AUTO_FREE char *real = setup_resolve(&setup->place, record.path, &links, &names);
        if (text_equal(real, proposal->path))
            return true;
    }
    return false;
}

/* What follows a guard's path is nothing, or "/PATTERN/.". The caller frees the result. */
static char *pattern_of(const struct scan_record *guard)
{
    struct buffer pattern = { 0 };
    script_pattern_quote(&pattern, guard->path, strlen(guard->path));
    if (text_ends(guard->more.data, "/."))
        buffer_add(&pattern, guard->more.data, guard->more.length - strlen("/."));
    return buffer_take(&pattern);
}

static void list_guards(const struct setup *setup, struct string_list *patterns)
{
    struct scan_record record;
    for (size_t offset = 0; setup_next_record(setup, &offset, &record);)
        if (record.type == RECORD_GUARD)
            string_list_give(patterns, pattern_of(&record));
}

int setup_try_proposal(struct setup *setup, struct launcher *launcher, struct policy *policy,
                       const struct setup_proposal *proposal, bool guard,
                       struct string_list *exposed)
{
    if (!may_be_scanned(setup, proposal))
        return 0;
    AUTO_BUFFER struct buffer input = { 0 }, records = { 0 };
    buffer_add(&input, setup->input.data, setup->input.length);
    setup_job_propose(proposal, &input);
    int result = job_run(&setup_job, launcher, &input, -1, &records);
    if (result < 0)
        return result;

    AUTO_STRINGS struct string_list named_now = { 0 };
    list_guards(setup, &named_now);
    if (!setup->before_proposals)
        setup->before_proposals = policy_ref(policy);
    struct scan_record record;
    for (size_t offset = 0; scan_next_record(&records, &offset, &record);) {
        if (record.type == RECORD_TOO_LARGE || record.type == RECORD_CLOSED)
            return -EACCES;
        if (record.type != RECORD_GUARD)
            continue;
        AUTO_FREE char *pattern = pattern_of(&record);
        /* A guard stays if its proposal is refused, and says nothing about what is there. */
        bool was_writable = policy_is_scratch(policy, record.path) ||
                            policy_anyone_can_write(policy, record.path) ||
                            policy_anyone_can_write(setup->before_proposals, record.path);
        if (!was_writable || string_list_contains(&named_now, pattern))
            continue;
        if (!string_list_contains(exposed, pattern))
            string_list_add(exposed, pattern);
    }
    return guard && setup_add_guards(setup, &records);
}
