#!/bin/sh
# shellcheck disable=SC2154 # The script that sources this sets $gatehouse.

# Prints a gatehouse command as a person would type it, and runs it.
show() {
    printf '\n$ gatehouse'
    for word; do
        case $word in *' '*) printf " '%s'" "$word" ;; *) printf ' %s' "$word" ;; esac
    done
    echo
    "$gatehouse" "$@"
}
