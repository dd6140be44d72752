# Bash completion for cutrace. Commands and options come from cutrace's own help.
# It needs no bash-completion package: source it from ~/.bashrc.

_cutrace_help() { COLUMNS=10000 "${COMP_WORDS[0]/#\~/$HOME}" help "$@" 2>/dev/null; }

_cutrace_offer() { mapfile -t COMPREPLY < <(compgen "$@"); }

_cutrace_commands() { _cutrace_help | awk '/^  [a-z]/ { print $1 }'; }

# Each option of a command, and its placeholder if it takes a value.
_cutrace_options() {
    _cutrace_help "$1" | awk -F'  +' '/^  -/ {
        count = split($2, words, /,? /)
        for (i = 1; i <= count; i++)
            if (words[i] ~ /^-/)
                print words[i], words[count] ~ /^-/ ? "" : words[count]
    }'
}

_cutrace_placeholder() { awk -v name="$2" '$1 == name { print $2 }' <<<"$1"; }

_cutrace_value() {
    local placeholder=$1 current=$2
    case $placeholder in
    *'|'*) _cutrace_offer -W "${placeholder//|/ }" -X '[[:upper:]]*' -- "$current" ;;
    MOMENT) _cutrace_offer -W 'oom peak end' -- "$current" ;;
    PARTS)
        _cutrace_offer -P "${current%"${current##*,}"}" \
            -W 'driver tensor native python nvml' -- "${current##*,}"
        ;;
    FOLDER) compopt +o default -o dirnames 2>/dev/null ;;
    FILE*) ;;
    *) compopt +o default 2>/dev/null ;;
    esac
}

# Where the program is in `cutrace run [options] [--] PROGRAM ...`. Bash makes = a word of its own.
_cutrace_program_position() {
    local at=2
    while ((at < COMP_CWORD)) && [[ ${COMP_WORDS[at]} == -* ]]; do
        [[ ${COMP_WORDS[at++]} == -- ]] && break
        [[ ${COMP_WORDS[at]} == = ]] && ((at++))
        ((at++))
    done
    echo "$at"
}

# Where it offers nothing, bash offers file names.
_cutrace() {
    local command=${COMP_WORDS[1]} current=${COMP_WORDS[COMP_CWORD]}
    local previous=${COMP_WORDS[COMP_CWORD - 1]} options placeholder program=-1
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _cutrace_offer -W "$(_cutrace_commands) help ${current:+--help --version}" -- "$current"
        return
    elif [[ $command == help ]]; then
        _cutrace_offer -W "$(_cutrace_commands)" -- "$current"
        return
    elif [[ $command == run ]]; then
        program=$(_cutrace_program_position)
        ((COMP_CWORD > program)) && return
    fi
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $current == = ]] && current=
    options=$(_cutrace_options "$command")
    placeholder=$(_cutrace_placeholder "$options" "$previous")
    if [[ $placeholder ]]; then
        _cutrace_value "$placeholder" "$current"
    elif [[ $current == -* ]]; then
        _cutrace_offer -W "$(cut -d' ' -f1 <<<"$options") --help" -- "$current"
    elif ((COMP_CWORD == program)) && [[ $current != */* ]]; then
        _cutrace_offer -c -- "$current"
    fi
}

complete -o default -F _cutrace cutrace
