#compdef gatehouse
# Completion for zsh. gatehouse lists the candidates, from the tables that its help comes from.

local -a found
found=(${(f)"$(${~words[1]} complete -- "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
case $found[1] in
:command*)
    local -i own=$((CURRENT - ${found[1]#* }))
    shift $own words
    ((CURRENT -= own))
    _normal
    ;;
:files) _files ;;
*)
    found=(${${found%$'\t'}/$'\t'/:})
    _describe gatehouse found
    ;;
esac
