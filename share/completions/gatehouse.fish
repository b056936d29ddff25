# Completion for fish. gatehouse lists the candidates, from the tables that its help comes from.

function __gatehouse_complete
    set -l current (commandline -ct)
    set -l words (commandline -opc) "$current"
    set -l found (command gatehouse complete -- $words[2..-1] 2>/dev/null)
    switch "$found[1]"
        case ':command *'
            set -l count (string split ' ' -- $found[1])[2]
            set -l before $words[-$count..-1]
            complete -C (string join ' ' -- (string escape -- $before[1..-2]) "$current")
        case :files
            __fish_complete_path "$current"
        case '*'
            string join \n -- $found
    end
end

complete -c gatehouse -f -a '(__gatehouse_complete)'
