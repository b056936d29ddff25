/* proposal.h - the policy that `gatehouse init` proposes: those of a survey's findings that are
 * new, and that their file's author may ask for. Every text is safe on a terminal, and has no
 * credential. */
#pragma once

#include "tui/init/survey.h"

struct proposed_line {
    char *line; /* NULL for a note, and for a line that cannot be shown */
    char *reason;
    char *file;           /* as a person would write it; NULL for the environment */
    char *warning;        /* or NULL */
    const char *left_out; /* why it is not proposed; NULL if it is, or is a note */
    enum file_author author;
    int64_t id; /* for the caller, once it is saved */
};

/* The user's own files come first. */
struct proposal {
    struct proposed_line *items;
    size_t count;
};

#define AUTO_PROPOSAL AUTO(proposal_release)

int proposal_make(const struct survey_subject *subject, struct proposal *proposal,
                  struct error *error);
void proposal_release(struct proposal *proposal);

static inline bool proposal_offers(const struct proposed_line *item)
{
    return item->line && !item->left_out;
}
