"""`trace completion SHELL`: a script that completes commands, flags and paths."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.cli import terminal
from tracer.cli.arguments import CommandParser
from tracer.cli.main import COMMANDS

# The flags are read from --help as they are needed, so a saved script never goes stale.
_BASH = """\
_shape_tracer() {
    local word=${COMP_WORDS[COMP_CWORD]} command=
    case " @COMMANDS@ " in *" ${COMP_WORDS[1]} "*) command=${COMP_WORDS[1]} ;; esac
    if [[ $word == -* ]]; then
        local flags=$("${COMP_WORDS[0]}" $command --help | grep -oE -- '--[a-z][a-z-]+' | sort -u)
        COMPREPLY=($(compgen -W "$flags" -- "$word"))
    elif [[ $COMP_CWORD == 1 ]]; then
        COMPREPLY=($(compgen -W "@COMMANDS@" -- "$word"))
    fi
}
complete -o default -F _shape_tracer trace tracer"""

_FISH = """\
function __shape_tracer_flags
    set -l words (commandline -opc)
    set -l command
    contains -- "$words[2]" @COMMANDS@; and set command $words[2]
    $words[1] $command --help | string match -ar -- '--[a-z][a-z-]+'
end
for name in trace tracer
    complete -c $name -n 'test (count (commandline -opc)) = 1' -a '@COMMANDS@'
    complete -c $name -n 'string match -q -- "-*" (commandline -ct)' -a '(__shape_tracer_flags)'
end"""

_SCRIPTS = {
    "bash": _BASH,
    "zsh": f"autoload -U +X compinit bashcompinit && compinit && bashcompinit\n{_BASH}",
    "fish": _FISH,
}
_EPILOG = 'to use it:\n  eval "$(trace completion bash)"\n  trace completion fish | source'


def main(words: Sequence[str]) -> int:
    parser = CommandParser("completion", "Print a completion script.", _EPILOG, has_json=False)
    parser.add_argument("shell", choices=_SCRIPTS)
    script = _SCRIPTS[parser.parse_args(words).shell]
    terminal.write([script.replace("@COMMANDS@", " ".join(COMMANDS))])
    return 0
