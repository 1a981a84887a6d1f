"""Packaging for pip and for colcon, which reads only this file and setup.cfg."""

from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = "vdp_control"
MANIFEST = ElementTree.parse("package.xml")
TRAIN = ["jinja2", "matplotlib>=3.8", "scipy", "sympy", "threadpoolctl"]


def shared(*folders):
    """List the files of whole folders, to be installed under share/."""
    files = [path for folder in folders for path in sorted(Path(folder).rglob("*.*"))]
    return [(f"share/{NAME}/{path.parent}", [str(path)]) for path in files if path.suffix != ".pyc"]


setup(
    name=NAME,
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    license=MANIFEST.findtext("license"),
    python_requires=">=3.11",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={"": ["py.typed", "*.jinja", "*.html"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"lib/{NAME}", sorted(map(str, Path("resource/bin").iterdir()))),
        *shared("config", "launch", "models"),
    ],
    install_requires=[
        "casadi>=3.7",
        "click>=8.2",
        "filelock",
        "lz4",
        "mcap>=1.6",
        "ml_dtypes!=0.7.0",  # for onnx; this release takes 0.7 s to import
        "numpy>=1.26",
        "onnx>=1.16",
        "onnxruntime>=1.18,!=1.21.0",
        "platformdirs",
        "pydantic>=2.8",
        "pyyaml",
        "rosbags>=0.11",
        "tabulate",
        "tqdm",
        "zstandard",
    ],
    extras_require={
        "ros": [
            "ros-rclpy[fastrtps]",
            "ros-diagnostic-msgs",
            "ros-geometry-msgs",
            "ros-nav-msgs",
            "ros-rosgraph-msgs",
            "ros-sensor-msgs",
            "ros-std-msgs",
            "ros-std-srvs",
            "ros-trajectory-msgs",
        ],
        "train": TRAIN,
        "paper": [*TRAIN, "torch"],
        "test": ["pytest"],  # tells `colcon test` what to run
        "dask": ["dask[distributed]"],
        "dev": [
            "do-mpc",
            "filterpy",
            "hypothesis",
            "import-linter",
            "mypy",
            "psutil",
            "pytest>=8,<8.4",  # Jazzy's launch_pytest fails from 8.4 on
            "pytest-xdist",
            "ruff",
            "types-PyYAML",
            "types-tabulate",
            "types-tqdm",
        ],
    },
)
