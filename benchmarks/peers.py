"""The environments that the engines run in."""

import subprocess
import sys
import venv
from pathlib import Path

import click

import orchestrator

ORCH = "orch"
PROVIDER = "apache-airflow-providers-amazon==9.39.0"
REQUIREMENTS = {
    ORCH: ["pandas"],
    "af2": [
        "apache-airflow==2.11.2",
        "apache-airflow-providers-celery",
        "celery<5.7",  # The provider cannot import 5.7.
        "click<8.3",  # With a later one, Celery's worker has no name and exits.
        "cryptography<46",
        "pandas",
        "psycopg2-binary",
        "redis",
    ],
    "af3": ["apache-airflow==3.3.2", "asyncpg", "psycopg2-binary"],
    "luigi": ["luigi==3.8.1"],
    "dbos": ["dbos==3.9.0"],
}


def prepare(name: str, peers: Path) -> Path:
    """Install what the environment lacks, compile its bytecode, and return the folder of its programs."""
    root = Path(sys.prefix) if name == ORCH else peers / name
    python = root / "bin" / "python"
    if not python.exists():
        venv.create(root, symlinks=True)
    click.echo(f"Preparing {root}", err=True)
    installed, wanted = root / "benchmark-requirements.txt", "\n".join(REQUIREMENTS[name])
    if not installed.exists() or installed.read_text() != wanted:
        _install(python, REQUIREMENTS[name])
        installed.write_text(wanted)
    sources = [str(root / "lib"), *(orchestrator.__path__ if name == ORCH else [])]
    # Some packages ship templates that are not valid Python, so the exit code means nothing.
    subprocess.run([python, "-m", "compileall", "-qq", *sources], capture_output=True, check=False)
    return python.parent


def with_provider(programs: Path, program: str, peers: Path) -> Path:
    """An environment on top of that of `programs`. In there, the provider would slow down every other measurement."""
    root = peers / f"{program}-amazon"
    python, launcher, installed = root / "bin" / "python", root / "bin" / program, root / "benchmark-requirements.txt"
    if not python.exists():
        venv.create(root, symlinks=True)
    ours, below = (next(each.glob("lib/python*/site-packages")) for each in (root, programs.parent))
    (ours / "below.pth").write_text(f"import site; site.addsitedir({str(below)!r})\n")
    launcher.write_text(f"#!{python}\n" + (programs / program).read_text().partition("\n")[2])
    launcher.chmod(0o755)
    if not installed.exists() or installed.read_text() != PROVIDER:
        if program == ORCH:
            subprocess.run([launcher, "providers", "install", PROVIDER], stdout=sys.stderr, check=True)
        else:
            _install(python, [PROVIDER, *REQUIREMENTS["af2"]])
        installed.write_text(PROVIDER)
    return python.parent


def _install(python: Path, requirements: list[str]) -> None:
    pip: list[str | Path] = [sys.executable, "-m", "pip", "--python", python]
    command = [*pip, "install", "--quiet", "--disable-pip-version-check", *requirements]
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        raise click.ClickException(f"pip could not install {' '.join(requirements)} for {python}.")
