"""Runs a script with jaxops enabled.

The process replaces itself by a plain `python`, so that the script's arguments, path, tracebacks
and exit status are Python's own. startup/sitecustomize.py enables jaxops there, and in that
process's children.
"""

import argparse
import atexit
import getopt
import itertools
import os
import sys
from pathlib import Path
from typing import NoReturn

from jaxops._process import enabling
from jaxops._process.summary import ProcessReport

# Two environment variables carry the options to the new process. `_REPORT` holds that process's ID,
# so that its children, whose output others may parse, print no report.
_CONVOLUTIONS, _REPORT = "_JAXOPS_LARGE_CONVOLUTIONS", "_JAXOPS_REPORTING_PROCESS"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m jaxops",
        "%(prog)s [options] (script.py | -m module | -c command) [arguments]",
        "Runs a Python program, and accelerates everything that JAX compiles in it. Without "
        "arguments, prints what is installed and whether the GPU will be used.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--report",
        action="store_true",
        help="at exit, print which functions were accelerated, and what held each back most",
    )
    parser.add_argument(
        "--large-convolutions",
        action="store_true",
        help="let direct convolutions with large filters run as FFTs, which round differently",
    )
    return parser


def run(arguments: list[str]) -> NoReturn:
    """Runs the program that the arguments of `python -m jaxops` name."""
    own = list(itertools.takewhile(lambda word: word.startswith("--") or word == "-h", arguments))
    parser, program = _parser(), arguments[len(own) :]
    options = parser.parse_args([word for word in own if word != "--"])
    if not program:
        parser.error("a script, -m or -c must follow the options")
    flags = _interpreter_flags(len(arguments))
    if sys.flags.no_site:
        parser.error("Python's -S keeps jaxops from starting")
    # Python must read the environment to find jaxops' start-up file, so what it was told to ignore
    # there is removed instead.
    ignored = ("PYTHON",) if sys.flags.ignore_environment else ()
    environment = {key: value for key, value in os.environ.items() if not key.startswith(ignored)}
    folders = (str(Path(__file__).with_name("startup")), environment.get("PYTHONPATH"))
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    environment[_CONVOLUTIONS] = "1" * options.large_convolutions
    environment[_REPORT] = str(os.getpid()) * options.report
    os.execve(sys.executable, [sys.executable, *flags, *program], environment)


def _interpreter_flags(argument_count: int) -> list[str]:
    """Returns the flags that stood before `-m jaxops`, less those that ignore the environment."""
    given = sys.orig_argv[1 : len(sys.orig_argv) - argument_count]
    pairs, _ = getopt.getopt(given, "bBdEiIOPqRsSuvxm:W:X:", ["check-hash-based-pycs="])
    changed = {"-m": [], "-E": [], "-I": ["-s", "-P"]}
    return [word for pair in pairs for word in changed.get(pair[0], filter(None, pair))]


def enable_as_asked() -> None:
    """Enables jaxops in a process that `run` has started, or in one of its children."""
    enabling.enable(large_convolutions=bool(os.environ.get(_CONVOLUTIONS)))
    if _is_reporting():
        report = ProcessReport()
        enabling.observers.append(report.add)
        # A forked child inherits this function too.
        atexit.register(lambda: _is_reporting() and print(report, file=sys.stderr))


def _is_reporting() -> bool:
    return os.environ.get(_REPORT) == str(os.getpid())
