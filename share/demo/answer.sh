#!/bin/sh
# Answers the demo's requests from the command line, where there is no terminal for the dashboard.
# Usage: answer.sh GATEHOUSE
set -eu
gatehouse=$1

# shellcheck source=share/demo/show.sh
. ./show.sh

waiting() { "$gatehouse" pending -q --run "$1" --kind "$2"; }

# Returns once that many of the run's requests of that kind wait, and fails if the run ends.
await() {
    until ids=$("$gatehouse" pending --wait -q --run "$1" --kind "$2") || exit 1
        [ "$(echo "$ids" | wc -l)" -ge "$3" ]; do
        sleep 0.02
    done
}

has() { command -v "$1" >/dev/null; }

await web write 12
! has curl || await web connect 1
! has git || await api write 1
echo 'Two stand-in agents have done their ordinary work unasked. These calls are held:'
show pending

# shellcheck disable=SC2046,SC2088 # The ids are words, and the rule's ~ is gatehouse's to expand.
{
    ! has curl || show allow $(waiting web connect)
    show allow $(waiting web write) --for project --pattern '~/data/exports'
    has git || exit 0
    show deny $(waiting api write) --reason 'that sends .env out'
    await api exec 1
    show pending
    show allow $(waiting api exec)
}
