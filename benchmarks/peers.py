"""The environments that the engines run in."""

import subprocess
import sys
import venv
from pathlib import Path

import click

import orchestrator

ORCH = "orch"
REQUIREMENTS = {
    ORCH: ["pandas"],
    "af2": [
        "apache-airflow==2.11.2",
        "apache-airflow-providers-celery",
        "celery<5.7",  # The provider cannot import 5.7.
        "cryptography<46",
        "pandas",
        "psycopg2-binary",
        "redis",
    ],
    "af3": ["apache-airflow==3.3.2", "asyncpg", "psycopg2-binary"],
    "luigi": ["luigi==3.8.1"],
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


def _install(python: Path, requirements: list[str]) -> None:
    pip: list[str | Path] = [sys.executable, "-m", "pip", "--python", python]
    command = [*pip, "install", "--quiet", "--disable-pip-version-check", *requirements]
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        raise click.ClickException(f"pip could not install {' '.join(requirements)} for {python}.")
