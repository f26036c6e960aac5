"""Finds the packages, which pyproject.toml cannot do while configs/ becomes stb_configs."""

from setuptools import find_packages, setup

found = [
    name for root in (".", "agents", "training") for name in find_packages(root, include=["stb_*"])
]
setup(packages=[*found, "stb_configs"])
