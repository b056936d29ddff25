#!/bin/sh
# Ends the demo's runs, and prints the decisions that matter from the log.
# Usage: finish.sh GATEHOUSE [quietly]
gatehouse=$1

for name in web api; do
    "$gatehouse" stop $name 2>/dev/null
done
[ $# = 1 ] || exit 0

for filter in '--by person' '--verdict deny' '--match exports/total'; do
    printf '\n$ gatehouse log %s\n' "$filter"
    # shellcheck disable=SC2086
    "$gatehouse" log $filter || exit 1
done
printf '\n%s\n' 'That was in a throwaway home. For real, in your project: gatehouse run -- claude'
