# Bash completion for cutrace, which lists its own commands and options.
# It needs no bash-completion package: source it from ~/.bashrc.

# The commands, or one command's options as lines of "--NAME PLACEHOLDER WORD...".
_cutrace_words() { "${COMP_WORDS[0]/#\~/$HOME}" help --words "$@" 2>/dev/null; }

_cutrace_offer() { mapfile -t COMPREPLY < <(compgen "$@"); }

_cutrace_value() {
    local placeholder=$1 words=$2 current=$3
    if [[ $placeholder == PARTS ]]; then
        _cutrace_offer -P "${current%"${current##*,}"}" -W "$words" -- "${current##*,}"
    elif [[ $words ]]; then
        _cutrace_offer -W "$words" -- "$current"
    elif [[ $placeholder == FOLDER ]]; then
        compopt +o default -o dirnames 2>/dev/null
    elif [[ $placeholder != FILE ]]; then
        compopt +o default 2>/dev/null
    fi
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
    local previous=${COMP_WORDS[COMP_CWORD - 1]} names name placeholder words program=-1
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _cutrace_offer -W "$(_cutrace_words) help ${current:+--help --version}" -- "$current"
        return
    elif [[ $command == help ]]; then
        _cutrace_offer -W "$(_cutrace_words)" -- "$current"
        return
    elif [[ $command == run ]]; then
        program=$(_cutrace_program_position)
        ((COMP_CWORD > program)) && return
    fi
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $current == = ]] && current=
    while read -r name placeholder words; do
        if [[ $name == "$previous" && $placeholder ]]; then
            _cutrace_value "$placeholder" "$words" "$current"
            return
        fi
        names+=" $name"
    done < <(_cutrace_words "$command")
    if [[ $current == -* ]]; then
        _cutrace_offer -W "$names --help" -- "$current"
    elif ((COMP_CWORD == program)) && [[ $current != */* ]]; then
        _cutrace_offer -c -- "$current"
    fi
}

complete -o default -F _cutrace cutrace
