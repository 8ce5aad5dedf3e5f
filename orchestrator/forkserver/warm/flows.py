"""Follows a value through an author's source, to show that it ends only in places where it does no harm.

Values are followed by name, and a global one across all scopes and files. That finds more uses than there are,
and so errs towards no.
"""

import ast
import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

DAG_MAKERS = ("DAG", "dag")
End = tuple[str, int | None, int | None]
"""An expression is known by its file, and the line and the column at which it ends."""


class Sources:
    def __init__(self, dag_file: str, others: Iterable[str] = ()) -> None:
        self.calls: dict[End, ast.Call] = {}
        self.called: set[End] = set()
        """These expressions are called on the spot."""
        self._parents: dict[ast.AST, ast.AST] = {}
        self._uses: dict[str, list[ast.AST]] = defaultdict(list)
        self._functions: dict[str, list[ast.FunctionDef]] = defaultdict(list)
        self._dag_file, self._of_others = dag_file, set[ast.AST]()
        self._reads_by_text = False
        """Some code finds variables by names that are not written out, as `text.format(**locals())` does."""
        for file in {dag_file, *others}:
            with contextlib.suppress(OSError, SyntaxError, ValueError):  # Nothing in it is then shown to be harmless.
                self._add(file, ast.parse(Path(file).read_bytes()))

    @property
    def nodes(self) -> Iterable[ast.AST]:
        return self._parents

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self._parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            yield (node := self._parents[node])

    def is_exported(self, node: ast.AST) -> bool:
        """Return whether the value is given a name that a module which a task imports later could read."""
        is_named = isinstance(self.parent(node), ast.Assign | ast.AnnAssign)
        is_local = isinstance(self.scope_of(node), ast.FunctionDef)
        return is_named and not is_local and not self._of_others.isdisjoint(self.ancestors(node))

    def method_call(self, node: ast.AST) -> tuple[str, ast.Call] | None:
        """If a method of the value is called, return its name and the call."""
        attribute = self.parent(node)
        if isinstance(attribute, ast.Attribute) and isinstance(call := self.parent(attribute), ast.Call):
            return (attribute.attr, call) if call.func is attribute else None
        return None

    def keyword_of(self, node: ast.AST) -> tuple[str | None, ast.Call] | None:
        """If the value is a keyword argument, return the keyword and the call."""
        keyword = self.parent(node)
        if isinstance(keyword, ast.keyword) and isinstance(call := self.parent(keyword), ast.Call):
            return keyword.arg, call
        return None

    def passes_to(self, node: ast.AST) -> list[ast.AST] | None:
        """Return where the value turns up next if it is named, passed or returned. Otherwise return None."""
        parent = self.parent(node)
        match parent:
            case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)) if parent.value is node:
                return None if self._reads_by_text else self.uses_in(self.scope_of(parent), name)
            case ast.IfExp() if parent.test is not node:
                return [parent]
            case ast.Return():
                return self._results_of(scope) if isinstance(scope := self.scope_of(parent), ast.FunctionDef) else None
            case ast.Call(ast.Name(name), arguments) if node in arguments:
                return self._parameter_uses(name, arguments.index(node), arguments)
        if (found := self.keyword_of(node)) and found[0] and isinstance(found[1].func, ast.Name):
            return self._parameter_uses(found[1].func.id, found[0], [])
        return None

    def scope_of(self, statement: ast.AST) -> ast.AST | None:
        kinds = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
        return next((each for each in self.ancestors(statement) if isinstance(each, kinds)), None)

    def uses_in(self, scope: ast.AST | None, name: str) -> list[ast.AST]:
        within = set(ast.walk(scope)) if isinstance(scope, ast.FunctionDef) else set()
        is_local = within and not any(isinstance(each, ast.Global | ast.Nonlocal) for each in within)
        return [use for use in self._uses[name] if use in within or not is_local]

    def _results_of(self, function: ast.FunctionDef) -> list[ast.AST] | None:
        calls = [self.parent(use) for use in self._uses[function.name]]
        is_only_called = all(isinstance(call, ast.Call) and name_of(call.func) == function.name for call in calls)
        is_plain = not function.decorator_list and not function.name.startswith("__")
        return list(filter(None, calls)) if is_only_called and is_plain and calls else None

    def _parameter_uses(self, function: str, place: int | str, arguments: list[ast.expr]) -> list[ast.AST] | None:
        if len(found := self._functions[function]) != 1 or found[0].decorator_list:
            return None
        if any(isinstance(each, ast.Starred) for each in arguments):
            return None
        positional = [each.arg for each in (*found[0].args.posonlyargs, *found[0].args.args)]
        names = {*positional, *(each.arg for each in found[0].args.kwonlyargs)}
        name = place if isinstance(place, str) else dict(enumerate(positional)).get(place)
        return self.uses_in(found[0], name) if name and name in names and not self._reads_by_text else None

    def _add(self, file: str, tree: ast.AST) -> None:
        if file != self._dag_file:
            self._of_others.add(tree)
        for node in ast.walk(tree):
            self._parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
            match node:
                case ast.Call(function):
                    self.calls[file, node.end_lineno, node.end_col_offset] = node
                    self.called.add((file, function.end_lineno, function.end_col_offset))
                    self._reads_by_text |= _reads_variables(node, self._parents[node])
                case ast.Name(name, ast.Load()) | ast.Attribute(_, name, ast.Load()) | ast.alias(name, str()):
                    self._uses[name].append(node)
                case ast.AugAssign(ast.Name(name)):
                    self._uses[name].append(node.target)
                case ast.FunctionDef(name):
                    self._functions[name].append(node)


def _reads_variables(call: ast.Call, parent: ast.AST) -> bool:
    match call, parent:
        case (_, ast.Subscript(ctx=ast.Store()) | ast.Attribute(attr="update")):
            return False
        case (ast.Call(ast.Name("locals" | "globals" | "vars"), []) | ast.Call(ast.Name("eval" | "exec")), _):
            return True
    return False


def name_of(node: ast.AST) -> str:
    """Return the last part of a dotted name."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def keywords_of(call: ast.Call) -> Iterator[tuple[str | None, object]]:
    """Yield each keyword with its value, or with None if that is not written out."""
    for each in call.keywords:
        with contextlib.suppress(ValueError, TypeError):
            yield each.arg, ast.literal_eval(each.value)
            continue
        yield each.arg, None
