#!/bin/sh
# Ends the demo's runs, and prints the decisions that matter from the log.
# Usage: finish.sh GATEHOUSE [quietly]
gatehouse=$1

for name in web api; do
    "$gatehouse" stop $name 2>/dev/null
done
[ $# = 1 ] || exit 0

for filter in '--by person' '--verdict deny' '--match exports/total'; do
    # shellcheck disable=SC2086
    rows=$("$gatehouse" log $filter 2>errors) || { cat errors >&2 && exit 1; }
    [ -z "$rows" ] || printf '\n$ gatehouse log %s\n%s\n' "$filter" "$rows"
done
printf '\n%s\n' 'That was in a throwaway home. For real, in your project: gatehouse run -- claude'
