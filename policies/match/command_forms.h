/* command_forms.h - the other ways in which well-known programs take the same command, so that a
 * guard on `npm publish` also holds for `npm pub`. Only guards are tried against these. */
#pragma once

#include "share/base/string_list.h"

struct command_form {
    const char *program;
    struct string_list argv; /* the program and its arguments */
    bool takes_tasks;        /* any operand may be a task, as in `mvn clean deploy` */
};

/* The program for which a wrapper such as mvnw stands, else the name itself. */
const char *command_usual_name(const char *name);

/* Spells out the arguments from first on. False if the program has no other forms. The caller
 * releases form->argv. */
bool command_usual_form(const char *name, const struct string_list *argv, size_t first,
                        struct command_form *form);
