"""Run the C tests on an emulated Cortex-M4F, and measure their footprint.

With --write, the table also goes to book/data/mcu.md.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
GCC = [
    *("arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard"),
    *("-mfpu=fpv4-sp-d16", "-std=c99", "-Os", "-ffunction-sections"),
    *("-Wall", "-Wextra", "-Werror", "-I", ROOT / "tenet/tiny/c"),
]
QEMU = [
    *("qemu-system-arm", "-M", "mps2-an386", "-display", "none"),
    *("-monitor", "none", "-serial", "none", "-semihosting", "-kernel"),
]
# Anything else would be the heap, I/O, or arithmetic on doubles.
ALLOWED = {"memcpy", "memset", "sqrtf", "fmaf", "ldexpf", "ilogbf"}
STACK_LIMIT = 640


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def emulate(source, kernels):
    image = kernels.with_suffix(".elf")
    run(
        *(*GCC, "--specs=rdimon.specs", "-Wl,--section-start=.vectors=0"),
        *(HERE / "mcu_startup.c", HERE / source, kernels, "-lm", "-o", image),
    )
    return run(*QEMU, image)


def code_size(kernels, functions):
    """The bytes that the linker keeps if only `functions` are called."""
    kept = kernels.with_name("kept.o")
    roots = [f"--undefined={name}" for name in functions]
    run("arm-none-eabi-ld", "-r", "--gc-sections", *roots, kernels, "-o", kept)
    text, data, bss = run("arm-none-eabi-size", kept).split()[6:9]
    if int(data) or int(bss):
        sys.exit("The kernels must have no global state.")
    return int(text)


def footprint(kernels):
    lines = emulate("mcu_stack.c", kernels).splitlines()
    stacks = {name: int(peak) for name, peak in map(str.split, lines)}
    if not all(0 < peak <= STACK_LIMIT for peak in stacks.values()):
        sys.exit(f"Peak stack must be within {STACK_LIMIT} bytes: {stacks}")
    rows = [
        f"| `{name}` | {code_size(kernels, [name])} | {peak} |\n"
        for name, peak in stacks.items()
    ]
    version = run(GCC[0], "-dumpversion").strip()
    return (
        "| Function | Code (bytes) | Peak stack (bytes) |\n|---|--:|--:|\n"
        f"{''.join(rows)}| All together | {code_size(kernels, stacks)} "
        f"| {max(stacks.values())} |\n\n"
        f"Built by GCC {version} with `-Os`. The stack includes calls into "
        "the C library, and the code does not.\n"
    )


def main():
    if not (shutil.which(GCC[0]) and shutil.which(QEMU[0])):
        sys.exit(
            "make test-mcu needs the Debian packages gcc-arm-none-eabi, "
            "libnewlib-arm-none-eabi and qemu-system-arm."
        )
    with tempfile.TemporaryDirectory() as folder:
        kernels = Path(folder, "kernels.o")
        source = ROOT / "tenet/tiny/c/tiny_decomp.c"
        run(
            *GCC,
            "-pedantic",
            "-Wdouble-promotion",
            "-c",
            source,
            "-o",
            kernels,
        )
        needed = run("arm-none-eabi-nm", "-u", kernels).split()[1::2]
        if extra := set(needed) - ALLOWED:
            sys.exit(f"The kernels must not call {sorted(extra)}.")
        print(emulate("checks.c", kernels))
        table = footprint(kernels)
    print(table, end="")
    if "--write" in sys.argv:
        (ROOT / "book/data/mcu.md").write_text(table, "utf-8")


if __name__ == "__main__":
    main()
