# Completion for bash. gatehouse lists the candidates, from the tables that its help comes from.
# shellcheck shell=bash

_gatehouse() {
    local found program=${1/#\~/$HOME}
    mapfile -t found < <("$program" complete -- "${COMP_WORDS[@]:1:COMP_CWORD-1}" "$2" 2>/dev/null)
    case ${found[0]-} in
    :command*)
        if declare -F _command_offset >/dev/null; then
            _command_offset $((COMP_CWORD + 1 - ${found[0]#* }))
        elif [[ ${found[0]#* } == 1 ]]; then
            mapfile -t COMPREPLY < <(compgen -c -- "$2")
        else
            compopt -o default
        fi
        ;;
    :files) compopt -o default ;;
    *) COMPREPLY=("${found[@]%%$'\t'*}") ;;
    esac
}

complete -F _gatehouse gatehouse
