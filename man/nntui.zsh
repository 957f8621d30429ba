#compdef nntui
# Completion for zsh. nntui itself lists what may follow the words so far.
local -a candidates
candidates=(${(f)"$(nntui complete -- "${(@)words[2,CURRENT-1]}" 2>/dev/null)"})
[[ $PREFIX == -* ]] || candidates=(${candidates:#-*})
compadd -a candidates
_files
