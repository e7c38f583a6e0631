"""The `abc` executable of worker processes. It runs as a script, to avoid importing NumPy."""

import sys

if __name__ == "__main__":
    import _native  # type: ignore[import-not-found]

    _native.set_executable(sys.executable, ["-E", "-S", __file__])
    sys.exit(_native.run_command(["abc", *sys.argv[1:]]))
