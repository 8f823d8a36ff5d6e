#!/usr/bin/env python3
"""Writes the man page and the bash completion from what the command's --help prints.

Usage: write.py OMNI MAN_PAGE COMPLETION
"""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

FLAG = re.compile(r"  (?:-(\w), |    )--(\[no-\])?([\w-]+) (\S*) *(.*)")


@dataclass(frozen=True)
class Flag:
    letter: str
    negation: str
    name: str
    value: str
    help: str

    def spellings(self) -> list[str]:
        others = [f"-{self.letter}"] * bool(self.letter) + [f"--no-{self.name}"] * bool(self.negation)
        return [f"--{self.name}", *others]


@dataclass
class Command:
    name: str
    usage: str
    summary: str
    groups: dict[str, list[Flag]]  # by heading, with the command's own flags first


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def read_flag(line: str) -> Flag:
    match = FLAG.fullmatch(line)
    if not match:
        sys.exit(f"write.py: not a flag's help: {line}")
    return Flag(*match.groups(""))


def read_command(omni: str, name: str) -> Command:
    unwrapped = re.sub(r"\n {7,}", " ", output(omni, name, "--help"))
    usage, summary, *sections = unwrapped.split("\n\n")
    groups = {}
    for section in sections:
        heading, *lines = section.splitlines()
        groups[heading.removesuffix(":")] = [read_flag(line) for line in lines]
    return Command(name, usage.removeprefix(f"Usage: omni {name}").strip(), summary, groups)


def roff(text: str) -> str:
    escaped = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return re.sub(r"^\.", r"\\&.", escaped, flags=re.MULTILINE)


def man_entry(flag: Flag) -> str:
    names = f"-{flag.letter}, " * bool(flag.letter) + f"--{flag.negation}{flag.name}"
    return f".TP\n\\fB{roff(names)}\\fR \\fI{roff(flag.value)}\\fR\n{roff(flag.help)}"


def man_page(version: str, notes: str, commands: list[Command]) -> str:
    lines = [
        f'.TH OMNI 1 "" "{version}" "User Commands"\n.nh\n.ad l',
        ".SH NAME\nomni \\- run language models",
        ".SH SYNOPSIS\n.B omni\nCOMMAND [MODEL] [OPTIONS]",
        f".SH DESCRIPTION\n{roff(notes)}\n.SH COMMANDS",
    ]
    # The library's options are described once, but for those to which a command gives a letter.
    shared: dict[str, dict[Flag, None]] = {}
    for command in commands:
        (_, own), *scopes = command.groups.items()
        lines += [f".SS omni {command.name} {roff(command.usage)}", roff(command.summary)]
        lines += map(man_entry, own)
        names = []
        for heading, flags in scopes:
            for flag in flags:
                if flag.letter:
                    lines.append(man_entry(flag))
                else:
                    names.append(f"--{flag.name}")
                    shared.setdefault(heading, {})[flag] = None
        if names:
            lines.append(f".PP\nOf the options below it takes {roff(', '.join(names))}.")
    lines.append(".SH OPTIONS")
    for heading, described in shared.items():
        lines += [f".SS {roff(heading)}", *map(man_entry, described)]
    lines.append(".SH SEE ALSO\n\\fIcommand.md\\fR and \\fIserver.md\\fR in libomni's manual.")
    return "\n".join(lines) + "\n"


COMPLETION = """\
# shellcheck shell=bash
# Completion for omni. Where it offers nothing, bash offers file names.
_omni() {{
    local word=$2 before=$3 words=
    [[ $before != = ]] || before=${{COMP_WORDS[COMP_CWORD - 2]}}
    [[ ${{COMP_WORDS[COMP_CWORD]}} != = ]] || word=
    case $COMP_CWORD,${{COMP_WORDS[1]}},$before,$word in
    1,* | 2,help,*) words="{commands} help --help --version" ;;
{cases}
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _omni omni
"""


def completion(commands: list[Command]) -> str:
    choices, offers = {}, {}
    for command in commands:
        flags = [flag for group in command.groups.values() for flag in group]
        offers[f"*,{command.name},*,-*"] = [word for flag in flags for word in flag.spellings()]
        for flag in flags:
            if flag.value.islower() and "|" in flag.value:
                choices[f"*,--{flag.name},*"] = flag.value.split("|")
    cases = [
        f'    {case}) words="{" ".join(words)}" ;;' for case, words in (choices | offers).items()
    ]
    return COMPLETION.format(commands=" ".join(c.name for c in commands), cases="\n".join(cases))


def main(omni: str, man_path: str, completion_path: str) -> None:
    _, listing, notes = output(omni, "--help").split("\n\n", 2)
    commands = [read_command(omni, line.split()[0]) for line in listing.splitlines()]
    version = output(omni, "--version").strip()
    Path(man_path).write_text(man_page(version, notes.strip(), commands), encoding="utf-8")
    Path(completion_path).write_text(completion(commands), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
