/* saves.h - the new temporary files that a run was allowed to make. A shell saves a file with
 * several processes, so the answer has to follow the temporary file until it is renamed. Any
 * thread. */
#pragma once

#include "supervisor/decide/decide.h"

struct saves;

struct saves *saves_new(void);

/* `question` is the write that was allowed for the temporary file: of the file that it is to
 * replace, or of its folder. A sensitive one is left out. */
void saves_add(struct saves *saves, const char *temporary, const struct request *question,
               const struct ruling *ruling);

/* If the request is a step of a save, returns the path that was allowed for it, which the caller
 * frees. `answer` is then the id of the question, or 0 if the rules allowed it. */
char *saves_find(struct saves *saves, const struct request *request, int64_t *answer);

/* The request has succeeded, which may have ended a save. */
void saves_note_done(struct saves *saves, const struct request *request);

/* Notes an empty temporary file that is made unasked beside `file`. False while the last one is
 * still there, so that a run cannot fill the folder with them. */
bool saves_reserve(struct saves *saves, const char *file, const char *temporary);

/* `sed -i` reads a file and then replaces it. For that read, returns the write to ask about in its
 * place, since allowing a write allows the read too. Otherwise NULL. */
struct request *saves_edit_question(struct decider *decider, struct process *process,
                                    const struct request *request);
