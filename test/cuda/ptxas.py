"""NVIDIA's assembler, from the nvidia-cuda-nvcc wheel."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

ARCHITECTURES = ["sm_80", "sm_90"]
PROGRAM = Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin/ptxas")


def _joined(modules):
    """One module with all their functions, as the assembler takes longer to start than to read a kernel."""
    headers, bodies = zip(*(text[text.index(".version") :].split(".address_size 64") for text in modules), strict=True)
    (header,) = set(headers)
    renamed = (re.sub(r"\b(?:tj_|_Z)\w+", rf"\g<0>_{number}", body) for number, body in enumerate(bodies))
    return f"{header}.address_size 64{''.join(renamed)}"


def assemble(modules, folder, *options):
    """Gives what it prints for each architecture, and fails if it refuses any of these texts."""
    (path := folder / "all.ptx").write_text(_joined(modules))
    printed = ""
    for architecture in ARCHITECTURES:
        command = [PROGRAM, f"--gpu-name={architecture}", f"--output-file={os.devnull}", *options, path]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        assert run.returncode == 0, f"for {architecture}: {run.stderr}"
        printed += run.stderr
    return printed
