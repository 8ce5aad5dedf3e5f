"""What the tests of real services need beyond Debian's packages.

`python -m tests.services.environment` installs it, and with `--repin` installs the newest releases from PyPI and makes
those the tested versions.
"""

import platform
import re
import sys
from pathlib import Path

from tests.support.environments import PROJECT, Environment

PINS = Path(__file__).with_name("pins.txt")
CONSTRAINTS = PROJECT / "constraints.txt"
CONDA_CREATE = ("micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge")


class Image(Environment):
    """orch with the Dockerfile's extras, and moto as its S3."""

    extras = re.search(r"ARG EXTRAS=(\S+)", (PROJECT / "Dockerfile").read_text())[1]

    def recipe(self):
        return self.extras, PINS.read_text()

    def fill(self, repin):
        pins = ("--constraint", CONSTRAINTS, *(() if repin else ("--constraint", PINS)))
        self.install(*pins, "--editable", f"{PROJECT}[{self.extras}]", "moto[s3]>=5,<6", "flask-cors")
        if repin:
            pinned = re.findall(r"^(\S+)==", CONSTRAINTS.read_text().lower().replace("_", "-"), re.MULTILINE)
            self.write_pins(PINS, but=pinned)


class OtherPython(Environment):
    """orch and the tools of its tests, on a Python from conda-forge."""

    def __init__(self, version):
        super().__init__(f"python{version}", target="services")
        self.python = self.folder / "venv" / "bin" / "python"
        self._version = version

    def recipe(self):
        return self._version, CONSTRAINTS.read_text()

    def fill(self, repin):
        self._run(*CONDA_CREATE, "--prefix", self.folder / "conda", f"python={self._version}")
        self._run(self.folder / "conda" / "bin" / "python", "-m", "venv", "--without-pip", self.folder / "venv")
        self.install("--constraint", CONSTRAINTS, "--editable", f"{PROJECT}[dev]")


class CondaPackage(Environment):
    """A package that conda-forge builds only for x86-64. Other machines emulate that."""

    def __init__(self, name, package):
        super().__init__(name, target="services")
        self._package = package

    def recipe(self):
        return self._package

    def fill(self, repin):
        self._run(*CONDA_CREATE, "--platform", "linux-64", "--prefix", self.folder / "conda", self._package)

    def command(self, program):
        self.require()
        emulator = [] if platform.machine() == "x86_64" else ["qemu-x86_64", "-L", "/usr/x86_64-linux-gnu"]
        return [*emulator, self.folder / "conda" / "bin" / program]


IMAGE = Image("image", target="services")
KUBERNETES = CondaPackage("kubernetes", "kubernetes-server=1.34")
MYSQL = CondaPackage("mysql", "mysql-server=8.4")
PYTHONS = {version: OtherPython(version) for version in ("3.12", "3.13", "3.14")}

if __name__ == "__main__":
    IMAGE.build(repin="--repin" in sys.argv)
    for environment in (KUBERNETES, MYSQL, *PYTHONS.values()):
        environment.build()
