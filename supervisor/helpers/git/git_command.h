/* git_command.h - runs git's own read-only commands on a work tree, in the current directory. For
 * the loss and removal jobs only. */
#pragma once

#include "share/base/string_list.h"
#include "supervisor/helpers/git/git_id.h"

struct git_command {
    const char *program;
    struct string_list options;   /* that come before every subcommand */
    struct string_list variables; /* NAME=VALUE, added to its environment */
    bool failed;                  /* some git_must has */
};

#define GIT_WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Over the output of a command with -z. */
#define FOR_EACH_RECORD(record, output)                                                            \
    for (const char *(record) = buffer_text(output);                                               \
         (record) < buffer_text(output) + (output)->length; (record) += strlen(record) + 1)

/* Runs git with those words and then `more`, and returns whether it succeeded. The output replaces
 * what the buffer held. `more` may be NULL. */
bool git_try(const struct git_command *git, const char *const *words,
             const struct string_list *more, struct buffer *output);

/* The same, for a command without which there is no answer. */
void git_must(struct git_command *git, const char *const *words, const struct string_list *more,
              struct buffer *output);

/* Appends an id for each name, such as HEAD:PATH. It has size 0 if there is no such object. */
void git_look_up(struct git_command *git, const struct string_list *names, struct buffer *ids);

/* The same for one name. */
struct git_id git_look_up_one(struct git_command *git, const char *name);
