"""Link yask_acoustic.cpp with a library that YASK has built, and become that program."""

import argparse
import os
import subprocess
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="lib/libyask_kernel.iso3dfd.*.so, in YASK's folder")
    parser.add_argument("program", help="where to put the program")
    parser.add_argument("--size", required=True)
    options = parser.parse_args()

    folder, source = options.library.parent, Path(__file__).with_suffix(".cpp")
    flags = "-std=c++17", "-O2", "-fopenmp", f"-I{folder.parent}/include", f"-Wl,-rpath,{folder}"
    subprocess.run(["g++", *flags, source, options.library, "-o", options.program], check=True)
    os.execl(options.program, options.program, options.size)


if __name__ == "__main__":
    main()
