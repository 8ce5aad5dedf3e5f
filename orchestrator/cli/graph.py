"""A DAG's tasks and edges, and the links between DAGs, as text."""

import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from orchestrator.cli.home import open_dags_folder
from orchestrator.cli.options import subdir_option
from orchestrator.cli.output import notice, output_option, print_rows, writing
from orchestrator.errors import UserError
from orchestrator.model.dependencies import Dependencies
from orchestrator.model.plan import Plan
from orchestrator.queries import dags, dependencies

_DEEPEST_INDENT = 30
_SHAPES = {"dag": "shape=box style=rounded", "asset": "shape=cylinder", "alias": "shape=cylinder style=dashed"}
_LINES = {"trigger": "solid", "sensor": "dashed", "marker": "dotted", "inlet": "dotted"}

_save_option = click.option(
    "-s",
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write it to a .dot file or, with Graphviz installed, to a .png, .svg or .pdf.",
)


@click.command()
@click.argument("dag_id")
@click.option("-t", "--tree", is_flag=True, help="Show each task under those that it follows.")
@subdir_option
@output_option
def list_tasks(dag_id: str, tree: bool, output: str) -> None:
    plan = _plan(dag_id)
    if output in ("json", "yaml"):
        fields = ("task_id", "operator", "trigger_rule", "retries", "pool", "queue", "downstream")
        print_rows(({name: getattr(task, name) for name in fields} for _, task in sorted(plan.tasks.items())), output)
    else:
        click.echo("".join(f"{line}\n" for line in (_tree(plan) if tree else sorted(plan.tasks))), nl=False)


@click.command()
@click.argument("dag_id")
@_save_option
@subdir_option
def show(dag_id: str, save: Path | None) -> None:
    _put(_dot(_plan(dag_id)), save)


@click.command()
@_save_option
@subdir_option
def show_dependencies(save: Path | None) -> None:
    _put(_dot_of_links(dependencies.read(open_dags_folder())), save)


def _put(lines: Iterable[str], save: Path | None) -> None:
    source = "".join(f"{line}\n" for line in lines)
    if save is None:
        click.echo(source, nl=False)
        return
    with writing(save):
        save.write_bytes(source.encode() if save.suffix.lower() in ("", ".dot", ".gv") else _draw(source, save))
    notice(f"Saved {save}.")


def _plan(dag_id: str) -> Plan:
    return dags.get(open_dags_folder(), dag_id).plan


def _tree(plan: Plan) -> Iterator[str]:
    """What follows a task is shown once: repeated for every path to it, a few layers would take forever."""
    stack = [(task_id, 0) for task_id in sorted(plan.tasks, reverse=True) if not plan.upstream[task_id]]
    seen: set[str] = set()
    while stack:
        task_id, depth = stack.pop()
        task = plan.tasks[task_id]
        indent = "    " * min(depth, _DEEPEST_INDENT) + (f"[{depth}] " if depth > _DEEPEST_INDENT else "")
        yield f"{indent}<Task({task.operator}): {task_id}>{' ...' if task_id in seen and task.downstream else ''}"
        if task_id not in seen:
            seen.add(task_id)
            stack += [(child, depth + 1) for child in sorted(task.downstream, reverse=True)]


def _dot(plan: Plan) -> Iterator[str]:
    spec = plan.spec
    labels = {(first, second): f" [label={_quote(label)}]" for first, second, label in spec.edge_labels}
    nodes = defaultdict(list)
    for task in spec.tasks:
        nodes[task.group].append(f"{_quote(task.task_id)} [tooltip={_quote(task.operator)}]")
    subgroups = defaultdict(list)
    for group in spec.groups:
        subgroups[group.parent].append(group)

    def contents(group_id: str | None, indent: str) -> Iterator[str]:
        yield from (indent + node for node in nodes[group_id])
        for group in subgroups[group_id]:
            yield f"{indent}subgraph {_quote(f'cluster_{group.group_id}')} {{"
            yield f"{indent}  label={_quote(group.label)}"
            yield from contents(group.group_id, f"{indent}  ")
            yield f"{indent}}}"

    yield f"digraph {_quote(spec.dag_id)} {{"
    yield f"  graph [label={_quote(spec.dag_id)} labelloc=t rankdir=LR]"
    yield "  node [shape=box style=rounded]"
    yield from contents(None, "  ")
    for task in spec.tasks:
        for child in task.downstream:
            yield f"  {_quote(task.task_id)} -> {_quote(child)}{labels.get((task.task_id, child), '')}"
    yield "}"


def _dot_of_links(graph: Dependencies) -> Iterator[str]:
    yield "digraph dependencies {"
    yield "  graph [rankdir=LR]"
    for key, node in graph.nodes.items():
        yield f"  {_quote(key)} [label={_quote(graph.name(node))} {_SHAPES[node.kind]}]"
    for edge in graph.edges:
        label = f"{edge.kind} {edge.task_id}" if edge.kind in _LINES else edge.task_id
        look = f" [label={_quote(label)} style={_LINES.get(edge.kind, 'solid')}]" if label else ""
        yield f"  {_quote(str(edge.source))} -> {_quote(str(edge.target))}{look}"
    yield "}"


def _quote(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _draw(source: str, target: Path) -> bytes:
    if not shutil.which("dot"):
        raise UserError(f"A {target.suffix} file needs Graphviz's `dot` program. Install it, or save a .dot file.")
    done = subprocess.run(["dot", f"-T{target.suffix[1:].lower()}"], input=source.encode(), capture_output=True)
    if done.returncode:
        raise UserError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
