# Sourced before each command, with its file, the state to load, the name to save under, and the folder.
# It has to work in bash 3.2, which macOS ships.
# It restores what the last command left, and arranges to save what this one leaves.
__dynctx_command=$(<"$1")
__dynctx_saved_as=$3
[[ $PWD == "$4" ]] || builtin cd -- "$4" 2>/dev/null
[[ -e $2 ]] && . "$2" 2>/dev/null

__dynctx_save() {
    [[ -n ${__dynctx_saved-} ]] && return
    __dynctx_saved=1
    set +eux
    local __dynctx_name __dynctx_names=()
    {
        builtin printf 'IFS=%q\n' "${IFS-$' \t\n'}"
        local IFS=' '
        builtin shopt -p
        builtin umask -p
        for __dynctx_name in ${!A*} ${!B*} ${!C*} ${!D*} ${!E*} ${!F*} ${!G*} ${!H*} ${!I*} ${!J*} ${!K*} ${!L*} ${!M*} \
            ${!N*} ${!O*} ${!P*} ${!Q*} ${!R*} ${!S*} ${!T*} ${!U*} ${!V*} ${!W*} ${!X*} ${!Y*} ${!Z*} \
            ${!a*} ${!b*} ${!c*} ${!d*} ${!e*} ${!f*} ${!g*} ${!h*} ${!i*} ${!j*} ${!k*} ${!l*} ${!m*} \
            ${!n*} ${!o*} ${!p*} ${!q*} ${!r*} ${!s*} ${!t*} ${!u*} ${!v*} ${!w*} ${!x*} ${!y*} ${!z*} \
            ${!_*}; do
            case $__dynctx_name in
                _ | __dynctx_* | DYNCTX_SHELL_* | BASH | BASH_* | BASHOPTS | BASHPID | COMP_* | DIRSTACK | EPOCH* | \
                    EUID | FUNCNAME | GROUPS | HISTCMD | IFS | LINENO | OPTIND | PIPESTATUS | PPID | PWD | RANDOM | \
                    SECONDS | SHELLOPTS | SHLVL | SRANDOM | UID) ;;
                *) __dynctx_names+=("$__dynctx_name") ;;
            esac
        done
        builtin declare -p "${__dynctx_names[@]}"
        builtin declare -f
    } >|"$__dynctx_saved_as.state" &&
        builtin printf '%s\0' "$PWD" >|"$__dynctx_saved_as.folder"
}

# A command may set a trap of its own. So the state is also saved by `exit`, and after the command.
exit() {
    {
        local __dynctx_last=$?
        [[ $BASH_SUBSHELL -ne 0 ]] || __dynctx_save
    } 2>/dev/null
    builtin exit "${1-$__dynctx_last}"
}
trap '{ __dynctx_save; } 2>/dev/null' EXIT
