"""Other verifiers, and the three ways to run them. None goes through a shell."""

import argparse
import math
import os
import re
import shlex
import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from crownproof_check.errors import InputError

from .answers import Answer, from_output, from_result_file
from .processes import Ended, Wait, Workspace, workspace

__all__ = ["Answer", "Scripts", "Solver", "Template", "Tool", "add_tool_options", "tools_of"]

PREPARE_SECONDS = 600  # as in the competition
SUPPORTS_SECONDS = 30
NETWORK = "N"  # its name, where the query gives none


@dataclass(frozen=True)
class Tool(ABC):
    name: str

    def run(self, network: Path, query: Path, timeout: float) -> Answer:
        """The tool gets private, gunzipped copies. All its processes are ended after `timeout` seconds."""
        with workspace(Path(network), Path(query)) as space:
            return self.answer(space, timeout)

    @abstractmethod
    def answer(self, space: Workspace, timeout: float) -> Answer: ...


@dataclass(frozen=True)
class Template(Tool):
    """Words in which {onnx}, {vnnlib}, {timeout} and {result} are filled in.

    The answer is read from the file {result} if the command names it, and otherwise from standard output.
    """

    command: str | Sequence[str]

    def answer(self, space: Workspace, timeout: float, wait: Wait | None = None) -> Answer:
        paths = {"onnx": space.network, "vnnlib": space.query, "result": space.result}
        values = {key: str(path) for key, path in paths.items()} | {"timeout": f"{timeout:.12g}"}
        words = words_of(self.command)
        command = [re.sub(r"{(\w+)}", lambda m: values.get(m[1], m[0]), word) for word in words]
        ended = space.execute(command, timeout, wait)
        if any("{result}" in word for word in words):
            return _concluded(from_result_file(space.text("result")), ended, space)
        return _concluded(from_output(space.text("stdout")), ended, space)


@dataclass(frozen=True)
class Scripts(Tool):
    """A folder with VNN-COMP's scripts. Some tools' prepare_instance.sh kills every Python process."""

    folder: str | os.PathLike[str]
    category: str = "test"
    prepare: bool = False

    def script(self, name: str) -> str:
        return str(Path(self.folder).absolute() / name)

    def answer(self, space: Workspace, timeout: float) -> Answer:
        arguments = ["v1", self.category, str(space.network), str(space.query)]
        if self.prepare:
            ended = space.execute([self.script("prepare_instance.sh"), *arguments], PREPARE_SECONDS)
            if ended.status != 0:
                return Answer("error", note=f"prepare_instance.sh failed: {_cause(ended, space)}")
        arguments += [str(space.result), str(math.ceil(timeout))]
        ended = space.execute([self.script("run_instance.sh"), *arguments], timeout)
        # The competition discards the result of a script that fails.
        said = Answer("error") if ended.status else from_result_file(space.text("result"))
        return _concluded(said, ended, space)


@dataclass(frozen=True)
class Solver(Tool):
    """A program with the command line of VNN-LIB 2.0. If it reads no earlier query, it gets a translation."""

    command: str | Sequence[str]
    _oldest_version: list[str] = field(default_factory=list, init=False, repr=False, compare=False)

    def answer(self, space: Workspace, timeout: float) -> Answer:
        words, text = words_of(self.command), space.query.read_text(errors="replace")
        names = re.findall(r"\(\s*declare-network\s+(\w+)", re.sub(";.*", "", text))
        if not names and self._needs_translation(space):
            from .translation import translated

            try:
                space.query.write_text(translated(space.network, space.query, NETWORK))
            except InputError as error:
                return Answer("error", note=f"the query cannot be put into VNN-LIB 2.0: {error}")
        options = [
            "--network",
            f"{[*names, NETWORK][0]}={space.network}",
            "--timeout",
            str(math.ceil(timeout)),
        ]
        ended = space.execute([*words, "verify", str(space.query), *options], timeout)
        return _concluded(from_output(space.text("stdout")), ended, space)

    def _needs_translation(self, space: Workspace) -> bool:
        if not self._oldest_version:
            space.execute([*words_of(self.command), "supports", "--vnnlib-versions"], SUPPORTS_SECONDS)
            self._oldest_version.append(space.text("stdout").strip())
        return self._oldest_version[0].startswith("2.")


def _concluded(said: Answer, ended: Ended, space: Workspace) -> Answer:
    if ended.status is None:
        return Answer("timed-out", seconds=ended.seconds)
    if said.verdict == "error" and (ended.status or not said.note):
        said = replace(said, note=_cause(ended, space))
    return replace(said, seconds=ended.seconds)


def _cause(ended: Ended, space: Workspace) -> str:
    if ended.status is None:
        return "its time ran out"
    how = f"signal {-ended.status}" if ended.status < 0 else f"exit status {ended.status}"
    return space.complaint() or f"it ended with {how}"


def words_of(command: str | Sequence[str]) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else list(map(str, command))
    except ValueError as error:
        raise InputError(f"cannot split {command!r} into words: {str(error).lower()}") from error
    if not words or shutil.which(words[0]) is None:
        raise InputError(f"there is no program {words[0]}" if words else "a tool's command is empty")
    return words


def named(argument: str) -> tuple[str | None, str]:
    """The parts of `[NAME=]VALUE`. A file whose own name contains `=` is taken as it is."""
    parts = re.fullmatch(r"([^\s=/]+)=(.*)", argument, re.S)
    return (parts[1], parts[2]) if parts and not os.path.exists(argument) else (None, argument)


def add_tool_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("verifiers to run")
    for option, metavar, meaning in (
        (
            "--tool", "[NAME=]COMMAND",
            "{onnx}, {vnnlib}, {timeout} and {result} are filled in, and no shell is used;"
            " the answer is read from the file {result}, or without it from standard output",
        ),
        ("--scripts", "[NAME=]FOLDER", "a folder with VNN-COMP's run_instance.sh"),
        ("--solver", "[NAME=]COMMAND", "a program with the command line of VNN-LIB 2.0"),
    ):  # fmt: skip
        group.add_argument(option, action="append", default=[], metavar=metavar, help=meaning)
    group.add_argument(
        "--prepare", action="store_true",
        help="also run prepare_instance.sh; read it first, since some kill every Python process",
    )  # fmt: skip
    group.add_argument("--category", default="test", help="the benchmark's name, for the scripts (test)")


def tools_of(args: argparse.Namespace) -> list[Tool]:
    """Raises `InputError` for one that cannot be run."""
    tools: list[Tool] = []
    for name, command in map(named, args.tool):
        words = words_of(command)
        if missing := [part for part in ("{onnx}", "{vnnlib}") if part not in command]:
            raise InputError(f"--tool {command}: the command needs {' and '.join(missing)}")
        tools.append(Template(name or Path(words[0]).name, words))
    for name, folder in map(named, args.scripts):
        scripts = Scripts(name or Path(folder).resolve().name, folder, args.category, args.prepare)
        for script in ["run_instance.sh"] + ["prepare_instance.sh"] * args.prepare:
            if shutil.which(scripts.script(script)) is None:
                raise InputError(f"--scripts {folder}: it has no executable {script}")
        tools.append(scripts)
    for name, command in map(named, args.solver):
        words = words_of(command)
        tools.append(Solver(name or Path(words[0]).name, words))
    require_distinct([tool.name for tool in tools])
    return tools


def require_distinct(names: Sequence[str]) -> None:
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two tools are called {repeated[0]}; name them, as in NAME=...")
