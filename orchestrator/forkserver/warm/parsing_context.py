"""A shared import has no try, so `get_parsing_context()` tells it that all DAGs are wanted.

A fresh import would be told the try's DAG. The two agree if the file uses the answer only to pass over other DAGs.
"""

import ast

from orchestrator.forkserver.warm.flows import Sources

FUNCTION = "get_parsing_context"
_MATCHES = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)


def only_skips_dags(sources: Sources, call: ast.Call) -> bool:
    pending: list[tuple[ast.AST, bool]] = [(call, False)]
    seen = set(pending)
    while pending:
        node, is_dag_id = pending.pop()
        parent = sources.parent(node)
        following: list[ast.AST] | None
        if not is_dag_id and isinstance(parent, ast.Attribute) and parent.attr == "dag_id":
            following, is_dag_id = [parent], True
        elif _is_in_filter(sources, node):
            continue
        else:
            following = sources.passes_to(node)
        if following is None:
            return False
        pending += (new := {(each, is_dag_id) for each in following} - seen)
        seen |= new
    return True


def _is_in_filter(sources: Sources, node: ast.AST) -> bool:
    """Return whether the value is part of a test such as `if wanted is not None and wanted != dag_id`."""
    test = node
    while isinstance(parent := sources.parent(test), ast.BoolOp | ast.Compare | ast.UnaryOp):
        test = parent
    if isinstance(parent, ast.comprehension):
        return test in parent.ifs and _compares(test, node)
    if not isinstance(parent, ast.If) or parent.test is not test or parent.orelse:
        return False
    match parent.body:
        case [ast.If(inner, orelse=[])] if _compares(inner, node):
            return True
    return _compares(test, node)


def _compares(test: ast.AST, value: ast.AST) -> bool:
    """Return whether the test compares the value with an id that varies."""
    text = ast.unparse(value)
    for each in ast.walk(test):
        if isinstance(each, ast.Compare) and len(each.ops) == 1 and isinstance(each.ops[0], _MATCHES):
            sides = each.left, each.comparators[0]
            has_value = any(ast.unparse(side) in (text, f"{text}.dag_id") for side in sides)
            if has_value and not any(isinstance(side, ast.Constant) for side in sides):
                return True
    return False
