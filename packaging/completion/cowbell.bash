# shellcheck shell=bash
# The program supplies the words, from the definitions that its parser uses.

_cowbell() {
  mapfile -t COMPREPLY < <("${1/#\~/$HOME}" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | cut -f1)
}

complete -o default -F _cowbell cowbell
