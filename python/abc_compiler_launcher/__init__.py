"""The entry point of the `abc`, `abc-cc`, `abc-cxx` and `abc-fc` commands that the wheel installs.

It is a separate package because importing `abc_compiler` imports NumPy and Gymnasium, which would
slow down every compile.
"""

import os
import signal
import sys

COMPILER_SUBCOMMANDS = {"abc-cc": ["cc"], "abc-cxx": ["c++"], "abc-fc": ["fc"]}


def restore_process_state() -> None:
    """Undoes what Python's start-up changed, since compilers and workloads would inherit it."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    # In the C locale, Python sets LC_CTYPE (PEP 538). /proc still has the original environment.
    os.environb.pop(b"LC_CTYPE", None)
    with open("/proc/self/environ", "rb") as file:
        for entry in file.read().split(b"\0"):
            name, _, value = entry.partition(b"=")
            if name == b"LC_CTYPE":
                os.environb[name] = value


def main() -> int:
    restore_process_state()
    sys.path.insert(0, os.path.join(os.path.dirname(os.path.dirname(__file__)), "abc_compiler"))
    import _native  # type: ignore[import-not-found]

    script_directory = os.path.dirname(os.path.realpath(sys.argv[0]))
    _native.set_executable(os.path.join(script_directory, "abc"), [])
    subcommand = COMPILER_SUBCOMMANDS.get(os.path.basename(sys.argv[0]), [])
    return int(_native.run_command(["abc", *subcommand, *sys.argv[1:]]))
