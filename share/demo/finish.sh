#!/bin/sh
# Ends the demo's runs, prints what they did, and takes back the step that went wrong.
# Usage: finish.sh GATEHOUSE [quietly]
gatehouse=$1

# shellcheck source=share/demo/show.sh
. ./show.sh

for name in web api; do
    "$gatehouse" stop $name 2>/dev/null
done
[ $# = 1 ] || exit 0

set -e
show timeline api
show timeline web
cd "$HOME/src/web"
if [ ! -e drafts ]; then
    printf '\n%s\n' 'Step 3 deleted notes that git does not have. This takes back that step alone:'
    show undo web --step 3
    printf '\n$ cat drafts/plan.md index.html\n'
    cat drafts/plan.md index.html
fi
printf '\n%s\n' 'That was in a throwaway home. For real, in your project: gatehouse run -- claude'
