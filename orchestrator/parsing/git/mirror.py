"""A bare copy of the branch or tag that a team follows. Only this module runs `git`."""

import contextlib
import fcntl
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from orchestrator.config import Settings
from orchestrator.model.masking import MASK
from orchestrator.model.revisions import Commit, File, Kind

ASK_SECONDS, FETCH_SECONDS = 20, 600
_NEWEST = "refs/orch/newest"
_KINDS: dict[str, Kind] = {"100755": "executable", "120000": "link", "160000": "submodule"}
_CREDENTIALS = re.compile(
    r"(?P<scheme>https?://)(?P<user>[^/:]*)(:(?!\d+/)(?P<password>.*))?@(?P<host>[^/@]*)", re.IGNORECASE
)
_HELPER = r"""!f() { printf 'username=%s\npassword=%s\n' "$ORCH_GIT_USER" "$ORCH_GIT_PASSWORD"; }; f"""
_NOT_INHERITED = re.compile(
    r"GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|NAMESPACE|PREFIX|QUARANTINE_PATH|\w*OBJECT_DIR\w*|TRACE\w*|CURL_VERBOSE)"
)
"""A hook of git that runs orch has some of these set, and the others would print the credentials."""


class GitError(Exception):
    """The message holds no credentials."""


def mirrors_folder(settings: Settings) -> Path:
    return settings.run_folder / "git"


class Mirror:
    def __init__(self, settings: Settings, team: str) -> None:
        options = settings.teams[team]
        self.branch = options.branch
        self.address = os.path.expandvars(options.git)
        """This has no credentials, so it may be shown, stored and passed as an argument."""
        self._home = settings.home
        self._folder = mirrors_folder(settings) / team / "mirror"
        self._config = [("gc.autoDetach", "false"), ("maintenance.autoDetach", "false"), ("core.askPass", "")]
        self._variables = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never"}
        self._variables |= {"GCM_INTERACTIVE": "never", "LC_ALL": "C"}
        self._secret = ""
        self._running: subprocess.Popen[bytes] | None = None
        if options.ssh_key:
            key = shlex.quote(str(settings.folder(options.ssh_key)))
            ssh = os.environ.get("GIT_SSH_COMMAND", "ssh")
            self._variables["GIT_SSH_COMMAND"] = f"{ssh} -i {key} -o IdentitiesOnly=yes"
        if found := _CREDENTIALS.match(self.address):
            self._take_credentials(found)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        self._folder.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._folder.parent.mkdir(exist_ok=True)
        with open(self._folder.with_name("lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # A fork may still have a copy of the descriptor.

    def ask(self) -> tuple[str, str]:
        """Return the full name of the branch or tag, and the commit that it names at the remote now."""
        refs = (
            [self.branch] if self.branch.startswith("refs/") else [f"refs/{k}/{self.branch}" for k in ("heads", "tags")]
        )
        patterns = (ref + suffix for ref in refs for suffix in ("", "^{}"))
        listed = self._text("ls-remote", "--", self.address, *patterns, seconds=ASK_SECONDS)
        hashes = {ref: commit for commit, _, ref in (line.partition("\t") for line in listed.splitlines())}
        if not (ref := next((ref for ref in refs if ref in hashes), None)):
            raise GitError(f"It has no branch or tag {self.branch!r}.")
        return ref, hashes.get(ref + "^{}", hashes[ref])

    def fetch(self, ref: str, expected: str) -> Commit:
        """The ref may have moved on from `expected`. The first fetch leaves out the history."""
        try:
            if is_new := not self._folder.exists():
                hashing = "sha256" if len(expected) == 64 else "sha1"
                self._text("init", "--bare", "--quiet", "--template=", f"--object-format={hashing}")
            options = ("--quiet", "--no-tags", "--no-recurse-submodules", *(["--depth=1"] if is_new else []))
            self._text("fetch", *options, "--", self.address, f"+{ref}:{_NEWEST}")
            shown = self._text("rev-list", "-1", "--encoding=UTF-8", "--format=%H%n%ct%n%an%n%s", _NEWEST + "^{commit}")
        except GitError:
            shutil.rmtree(self._folder, ignore_errors=True)  # A git that was killed leaves locks behind.
            raise
        commit, seconds, author, subject = shown.split("\n")[1:5]
        moment = datetime.fromtimestamp(min(int(seconds or 0), 1 << 35), UTC)
        return Commit(commit, _printable(subject)[:250], _printable(author)[:250], moment)

    def has_dropped(self, older: str, newer: str) -> bool:
        """Return whether `older` is known, and is not in the history of `newer`."""
        try:
            return bool(self._text("rev-list", "-1", older, f"^{newer}", "--"))
        except GitError:
            return False

    def files(self, commit: str) -> list[File]:
        with self._run("ls-tree", "-r", "-z", "-l", commit) as listing:
            entries = (entry.partition("\t") for entry in listing.read().decode(errors="surrogateescape").split("\0"))
        described = ((path, *about.split()) for about, _, path in entries if about)
        return [
            File(path, _KINDS.get(mode, "file"), blob, int(size) if size.isdigit() else 0)
            for path, mode, _, blob, size in described
        ]

    def contents(self, blobs: Collection[str]) -> Iterator[tuple[str, bytes]]:
        with self._run("cat-file", "--batch", given="".join(f"{blob}\n" for blob in blobs)) as output:
            for blob in blobs:
                if not (size := output.readline().split()[-1]).isdigit():
                    shutil.rmtree(self._folder, ignore_errors=True)
                    raise GitError(f"The copy in {self._folder} lacks the object {blob}, and is made again.")
                yield blob, output.read(int(size))
                output.read(1)

    def interrupt(self) -> None:
        """Another thread may call this."""
        if (running := self._running) and running.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(running.pid, signal.SIGKILL)

    def _take_credentials(self, found: re.Match[str]) -> None:
        """They go to git through its environment, and only to the host that the address names."""
        site, user = found["scheme"] + found["host"], unquote(found["user"])
        self.address = site + self.address[found.end() :]
        self._secret = user if found["password"] is None else unquote(found["password"])
        self._variables |= {"ORCH_GIT_USER": user, "ORCH_GIT_PASSWORD": unquote(found["password"] or "")}
        if found["password"] is None:
            self._config.append((f"credential.{site}.username", user))
        else:
            self._config.append(("credential.helper", ""))  # The machine's own helpers would store the password.
        self._config.append((f"credential.{site}.helper", _HELPER))

    def _text(self, *arguments: str, seconds: float = FETCH_SECONDS) -> str:
        with self._run(*arguments, seconds=seconds) as output:
            return output.read().decode(errors="replace")

    @contextlib.contextmanager
    def _run(self, *arguments: str, given: str = "", seconds: float = FETCH_SECONDS) -> Iterator[IO[bytes]]:
        """In a session of its own, git has no terminal on which it or ssh could prompt."""
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            stdin.write(given.encode())
            stdin.seek(0)
            try:
                process = self._running = subprocess.Popen(
                    ["git", f"--git-dir={self._folder}", *arguments],
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=self._home,
                    env=self._environment(),
                    start_new_session=True,
                )
            except OSError as error:
                raise GitError(f"The program git cannot be run: {error.strerror}.") from None
            try:
                process.wait(seconds)
            except subprocess.TimeoutExpired:
                raise GitError(f"git {arguments[0]} had no end within {seconds:g} s.") from None
            finally:
                self.interrupt()
                process.wait()
            if process.returncode:
                stderr.seek(0)
                raise GitError(self._complaint(stderr.read(1 << 16)) or f"git {arguments[0]} was killed.")
            stdout.seek(0)
            yield stdout

    def _environment(self) -> dict[str, str]:
        variables = {name: text for name, text in os.environ.items() if not _NOT_INHERITED.fullmatch(name)}
        first = int(variables.get("GIT_CONFIG_COUNT") or 0)
        for number, (key, value) in enumerate(self._config, first):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return variables | self._variables | {"GIT_CONFIG_COUNT": str(first + len(self._config))}

    def _complaint(self, printed: bytes) -> str:
        text = printed.decode(errors="replace").partition("\nPlease make sure")[0]
        text = text.replace(self._secret, MASK) if self._secret else text
        lines = (line.strip().removeprefix("fatal: ").rstrip(".") for line in text.splitlines())
        return " ".join(f"{_printable(line)}." for line in lines if line)[:600]


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
