"""A second Python, with orch and every tested provider and library, so that the first can do without them.

`python -m tests.compat.providers.environment` builds it, and with `--repin` builds it from the newest releases and
makes those the tested versions.
"""

import re
import sys
from pathlib import Path

from orchestrator.compat.providers import installer
from orchestrator.model.providers import PACKAGE_PREFIX, provider_of
from tests.support.environments import PROJECT, Environment

PINS = Path(installer.__file__).with_name("tested.txt")
PROVIDERS = [provider_of(name) for name in installer.tested_versions() if name.startswith(PACKAGE_PREFIX)]
SERVERS = ["moto[s3]>=5,<6", "flask-cors", "pyftpdlib", "pytest"]
"""What the tests start beside the providers."""
LIBRARY_PINS = Path(__file__).with_name("libraries.txt")
LIBRARIES = [
    "bottleneck",
    "brotli",
    "cramjam",
    "defusedxml",
    "lightgbm",
    "lz4",
    "matplotlib",
    "openpyxl",
    "orjson",
    "polars",
    "pysocks",
    "rich",
    "simplejson",
    "tornado",
    "zstandard",
]
"""What warm imports are tested with, beyond all that the providers bring."""


class Providers(Environment):
    def recipe(self):
        return PINS.read_text(), SERVERS, LIBRARY_PINS.read_text()

    def fill(self, repin):
        self.install("--editable", f"{PROJECT}[storage]", *([] if repin else ["--constraint", PINS]))
        self.install_providers(*PROVIDERS, *(["--latest"] if repin else []))
        if repin:
            self.write_pins(PINS)
        self.install("--constraint", PINS, *LIBRARIES, *([] if repin else ["--constraint", LIBRARY_PINS]))
        if repin:
            self.write_pins(LIBRARY_PINS, but=re.findall(r"^(\S+)==", PINS.read_text(), re.MULTILINE))
        self.install("--constraint", PINS, *SERVERS)


WITH_PROVIDERS = Providers("providers", target="providers")

if __name__ == "__main__":
    WITH_PROVIDERS.build(repin="--repin" in sys.argv)
