# shellcheck shell=bash
# Completion for bash. nntui itself lists what may follow the words so far.
_nntui() {
    local words
    words=$(nntui complete -- "${COMP_WORDS[@]:1:COMP_CWORD-1}" 2>/dev/null)
    COMPREPLY=()
    while IFS= read -r word; do
        if [[ -n $word && $word == "$2"* && ($word != -* || $2 == -*) ]]; then
            COMPREPLY+=("$word")
        fi
    done <<<"$words"
}
complete -o default -F _nntui nntui
