"""`./dev gpu`: tests and times a wheel on a real GPU. Python must have pytest, pytest-xdist, Hypothesis, mpmath, SciPy,
ml_dtypes, safetensors, PyTorch, Transformers, CuPy, JAX, nvidia-cublas and nvidia-cudnn-cu13."""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[3]
SECONDS_PER_PART = 470

PYTEST = ["pytest", "-q", "-n8", "--tb=short", "-m", "not stand_in", "-o", "pythonpath=. test/frontend test/cuda"]
PARTS = {
    "devices": [*PYTEST, "test/cuda"],
    "ops": [*PYTEST, "test/passes/test_targets.py::test_gpu"],
    "torch": [*PYTEST, "--confcutdir=test/torch", "test/torch"],
    "kernels": ["benchmarks", "gpu-kernels", "gpu-matmul"],
    "large": ["benchmarks", "gpu-large"],
    "cold": ["benchmarks", "gpu-cold"],
    "bert": ["benchmarks", "gpu-bert"],
}


def main():
    parser = argparse.ArgumentParser(prog="./dev gpu", description=__doc__)
    parser.add_argument("wheel", type=Path, help="built for this Python")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is named {min(unknown)}")
    if not zipfile.is_zipfile(options.wheel):
        parser.error(f"{options.wheel} is no wheel")
    if not (nvidia := importlib.util.find_spec("nvidia")):
        parser.error("nvidia-cublas is not installed")

    failed = []
    with tempfile.TemporaryDirectory() as site:
        install = ["pip", "install", "--quiet", "--no-deps", "--no-index", "--target", site, options.wheel]
        subprocess.run([sys.executable, "-m", *install], check=True)
        Path(site, "nvidia").symlink_to(nvidia.submodule_search_locations[0])  # The runtime looks beside the package.
        environment = os.environ | {"PYTHONPATH": site, "TJ_TEST_GPU": "real", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        for part in options.parts or PARTS:
            print(f"\n## {part}\n", flush=True)
            command = ["timeout", "--verbose", "--kill-after=5", str(SECONDS_PER_PART), sys.executable, "-m"]
            if subprocess.run([*command, *PARTS[part]], cwd=ROOT, env=environment, check=False).returncode != 0:
                failed.append(part)
    sys.exit(f"\nFailed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
