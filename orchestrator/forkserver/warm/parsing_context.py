"""A shared import has no try, so `get_parsing_context()` tells it that all DAGs are wanted.

A fresh import would be told the try's DAG. The two agree if the file uses the answer only to pass over other DAGs, and
building those leaves nothing behind that the try's own could see.
"""

import ast
from collections.abc import Iterator

from orchestrator.forkserver.warm.flows import DAG_MAKERS, Sources, name_of

FUNCTION = "get_parsing_context"
_LOOPS = ast.For | ast.While
_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_CHANGERS = ("add", "append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update")


def only_skips_dags(sources: Sources, call: ast.Call) -> bool:
    pending: list[tuple[ast.AST, bool]] = [(call, False)]
    seen = set(pending)
    filters = set()
    while pending:
        node, is_dag_id = pending.pop()
        parent = sources.parent(node)
        following: list[ast.AST] | None
        if not is_dag_id and isinstance(parent, ast.Attribute) and parent.attr == "dag_id":
            following, is_dag_id = [parent], True
        elif found := _filter_of(sources, node, is_dag_id):
            filters.add(found)
            continue
        else:
            following = sources.passes_to(node)
        if following is None:
            return False
        pending += (new := {(each, is_dag_id) for each in following} - seen)
        seen |= new
    return not any(_leaves_traces(sources, each) for each in filters)


def _filter_of(sources: Sources, node: ast.AST, is_dag_id: bool) -> ast.If | ast.comprehension | None:
    """Find the test around the value, if it treats the wanted DAG as it treats each DAG when all are wanted."""
    test = node
    while isinstance(parent := sources.parent(test), ast.BoolOp | ast.Compare | ast.UnaryOp):
        test = parent
    if isinstance(parent, ast.comprehension) and test in parent.ifs:
        tests = parent.ifs
    elif isinstance(parent, ast.If) and parent.test is test and not parent.orelse:
        while isinstance(outer := sources.parent(parent), ast.If) and _inner_if(outer) is parent:
            parent = outer
        chain = [parent]
        while inner := _inner_if(chain[-1]):
            chain.append(inner)
        tests = [each.test for each in chain]
    else:
        return None
    whole, value = ast.BoolOp(ast.And(), tests), ast.unparse(node) + ("" if is_dag_id else ".dag_id")
    for_all, for_own, for_other = (_reduced(whole, value, wanted) for wanted in (None, "own", "other"))
    return parent if for_all == for_own != for_other else None


def _inner_if(outer: ast.If) -> ast.If | None:
    match outer:
        case ast.If(body=[ast.If(orelse=[]) as inner], orelse=[]):
            return inner
    return None


def _reduced(test: ast.expr, value: str, wanted: str | None) -> object:
    """Return the truth of the test if `value` names no DAG, the one at hand or another, or else what it depends on."""
    match test:
        case ast.BoolOp(operator, values):
            decisive, parts = isinstance(operator, ast.Or), [_reduced(each, value, wanted) for each in values]
            rest = [part for part in parts if not isinstance(part, bool)]
            return decisive if decisive in parts else (decisive, rest) if rest else not decisive
        case ast.UnaryOp(ast.Not(), operand):
            return not inner if isinstance(inner := _reduced(operand, value, wanted), bool) else ("not", inner)
        case ast.Compare(left, [operator], [right]) if value in (ast.unparse(left), ast.unparse(right)):
            other = right if ast.unparse(left) == value else left
            if isinstance(operator, ast.Eq | ast.Is | ast.In | ast.NotEq | ast.IsNot | ast.NotIn):
                is_equal = any(each == wanted for each in _ids_in(other))
                return is_equal == isinstance(operator, ast.Eq | ast.Is | ast.In)
    text, context = ast.unparse(test), value.removesuffix(".dag_id")
    if text in (value, context):
        return bool(wanted) or text != value
    return (text, wanted) if any(ast.unparse(each) == context for each in ast.walk(test)) else text


def _ids_in(node: ast.expr) -> Iterator[str | None]:
    """An id that is written out stands for no DAG at hand, since a test of it may do anything for that one DAG."""
    for each in node.elts if isinstance(node, ast.Tuple | ast.List | ast.Set) else [node]:
        if not isinstance(each, ast.Constant):
            yield "own"
        elif each.value is None:
            yield None


def _leaves_traces(sources: Sources, test: ast.If | ast.comprehension) -> bool:
    """Return whether the code that the test lets through, run for other DAGs too, may change what a try sees."""
    loops = [node for node in sources.nodes if isinstance(node, _LOOPS)]
    around: list[ast.AST] = [node for node in sources.ancestors(test) if isinstance(node, _LOOPS)]
    scope = sources.scope_of(test)
    guarded = around or [*loops, scope if isinstance(scope, ast.FunctionDef) else test]
    return (
        any(isinstance(node, ast.Global) for node in sources.nodes)
        or any(_binds_late(sources, block) for block in (*loops, test))
        or any(_carries_over(sources, block) for block in guarded if isinstance(block, _LOOPS))
        or any(map(_changes_outside, guarded))
    )


def _binds_late(sources: Sources, block: ast.AST) -> bool:
    """A function that is called after a loop finds in its variables what the last DAG has left there."""
    scope = sources.scope_of(block)
    for name in _bound_in(block):
        for use in sources.uses_in(scope, name):
            above = list(sources.ancestors(use))
            functions = [each for each in above[: above.index(scope) if scope in above else None] if _runs(use, each)]
            is_own = any(name in _bound_in(each) for each in functions)
            if isinstance(use, ast.Name) and not is_own and not all(map(_builds_at_once, functions)):
                return True
    return False


def _runs(node: ast.AST, function: ast.AST) -> bool:
    """Return whether the node is in a function's body. Its defaults and decorators are worked out at once."""
    if not isinstance(function, _FUNCTIONS):
        return False
    return any(
        node in ast.walk(part) for part in (function.body if isinstance(function.body, list) else [function.body])
    )


def _builds_at_once(function: ast.AST) -> bool:
    decorators = (each.func if isinstance(each, ast.Call) else each for each in getattr(function, "decorator_list", ()))
    return any(name_of(each) in (*DAG_MAKERS, "task_group") for each in decorators)


def _carries_over(sources: Sources, loop: ast.AST) -> bool:
    """A variable that is set both outside a loop and in it may pass from one DAG to the next."""
    own, scope = _bound_in(loop), sources.scope_of(loop)
    stores = (node for node in sources.nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    return any(
        not any(isinstance(each, _LOOPS | ast.ListComp | ast.DictComp) for each in sources.ancestors(node))
        for node in stores
        if node.id in own and sources.scope_of(node) is scope
    )


def _changes_outside(block: ast.AST) -> bool:
    """An entry under a key that varies, as in `globals()[dag_id] = dag`, is taken to be that DAG's alone."""
    own = _bound_in(block)
    for node in _nodes_of(block):
        match node:
            case ast.Subscript(changed, ast.Constant(), ast.Store()) | ast.Attribute(changed, _, ast.Store()):
                pass
            case ast.Call(ast.Attribute(changed, method)) if method in _CHANGERS:
                pass
            case _:
                continue
        while isinstance(changed, ast.Subscript | ast.Attribute):
            changed = changed.value
        if isinstance(changed, ast.Name) and changed.id not in own:
            return True
    return False


def _nodes_of(block: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes within a block, but for those within the functions that it defines."""
    for child in ast.iter_child_nodes(block):
        yield child
        if not isinstance(child, _FUNCTIONS):
            yield from _nodes_of(child)


def _bound_in(block: ast.AST) -> set[str]:
    names = set()
    for node in _nodes_of(block):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name):
                names.add(name)
    return names
