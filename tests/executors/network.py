"""Machines in network namespaces of their own, each with a cable to one more that holds the servers."""

import secrets
import shutil
import subprocess

import pytest

from tests.support import postgres

DATABASE, BROKER = "10.77.0.1", "10.77.0.2"
NOBODY = "02:00:00:00:00:99"


class Network:
    """Nothing in it has a route to the world, and this machine's own network is left as it is."""

    def __enter__(self):
        self._ip_program = shutil.which("ip") or pytest.skip("iproute2 is not installed")
        self._stem, self._hosts = f"orch-{secrets.token_hex(4)}", []
        try:
            self._add("hub")
        except subprocess.CalledProcessError:
            pytest.skip("making network namespaces needs root")
        self._ip("hub", "link add switch up type bridge", *(f"addr add {a}/24 dev switch" for a in (DATABASE, BROKER)))
        return self

    def __exit__(self, *_):
        for host in self._hosts:
            subprocess.run([self._ip_program, "netns", "delete", f"{self._stem}-{host}"], check=True)

    def plug_in(self, host):
        self._add(host)
        self._ip("hub", f"link add name to-{host} up master switch type veth peer name eth netns {self._stem}-{host}")
        self._ip(host, f"addr add 10.77.0.{10 + len(self._hosts)}/24 dev eth", "link set eth up")

    def inside(self, host):
        """What to put before a command."""
        return [self._ip_program, "netns", "exec", f"{self._stem}-{host}"]

    def cut(self, host, address):
        """Packets vanish with no error, as they do in a real partition."""
        self._ip(host, f"neigh replace {address} lladdr {NOBODY} dev eth nud permanent")

    def mend(self, host, address):
        self._ip(host, f"neigh del {address} dev eth")

    def _add(self, host):
        subprocess.run([self._ip_program, "netns", "add", f"{self._stem}-{host}"], check=True)
        self._hosts.append(host)
        self._ip(host, "link set lo up")

    def _ip(self, host, *commands):
        for command in commands:
            subprocess.run([self._ip_program, "-n", f"{self._stem}-{host}", *command.split()], check=True)


class HubDatabase(postgres.Server):
    """Reached from the network by its address, and from outside by its socket file."""

    def __init__(self, network):
        super().__init__()
        self._network = network

    def start(self):
        with open(self.folder / "data/pg_hba.conf", "a") as rules:
            rules.write("host all all 10.77.0.0/24 trust\n")
        as_nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        options = ["--pgdata", self.folder / "data", "-o", f"-h {DATABASE} -k {self.folder} -F"]
        command = [*self._network.inside("hub"), *as_nobody, self.programs / "pg_ctl", "start", "--wait", *options]
        subprocess.run([*command, "--log", self.folder / "log"], cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def url(self, database):
        return f"postgresql://orch@/{database}?host={self.folder}"
