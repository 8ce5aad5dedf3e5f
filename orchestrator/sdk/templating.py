"""Filling in an operator's template fields: Jinja text, template files, and the outputs of other tasks."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jinja2
from jinja2.nativetypes import NativeEnvironment, native_concat
from jinja2.sandbox import SandboxedEnvironment, is_internal_attribute

from orchestrator.sdk import scope, untrusted
from orchestrator.sdk.exceptions import InvalidDefinition
from orchestrator.sdk.macros import FILTERS

if TYPE_CHECKING:
    from orchestrator.sdk.dag import DAG
    from orchestrator.sdk.operator import BaseOperator

AnyContext = Mapping[str, Any]
_SCALARS = frozenset({type(None), bool, int, float, str, bytes})
_SCRIPT_ENDINGS = (".sh", ".bash")
_replaced: list[tuple[Any, str, Any]] = []
"""In a reused process, these are the fields that the try has rendered, each with its owner and its template."""


class Resolvable:
    """A resolvable stands in a template field for a value that exists only once the task runs."""

    def resolve(self, context: AnyContext) -> Any:
        raise NotImplementedError

    def iter_references(self) -> Iterator[tuple[BaseOperator, str]]:
        """Yield the tasks, and their XCom keys, that the value comes from."""
        return iter(())


class TextLike:
    """Such a value, like a path in an object store, is rendered as its text is."""

    __slots__ = ()

    def with_text(self, text: str) -> Any:
        raise NotImplementedError


class LiteralValue(Resolvable):
    """A literal is never rendered: `literal("{{ not a template }}")`."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def resolve(self, context: AnyContext) -> Any:
        return self.value


literal = LiteralValue


def references_in(value: Any, seen: set[int] | None = None) -> Iterator[tuple[BaseOperator, str]]:
    if isinstance(value, Resolvable):
        yield from value.iter_references()
        return
    seen = set() if seen is None else seen
    if id(value) in seen:
        return
    seen.add(id(value))
    parts: Iterable[Any]
    if isinstance(value, dict):
        parts = value.values()
    elif isinstance(value, list | tuple | set):
        parts = value
    else:
        parts = [getattr(value, name, None) for name in nested_fields(value)]
    for part in parts:
        if type(part) not in _SCALARS:
            yield from references_in(part, seen)


def nested_fields(value: Any) -> Collection[str]:
    fields = None if isinstance(value, type) else getattr(value, "template_fields", None)
    return fields if isinstance(fields, list | tuple | set | frozenset) else ()


class _TextEnvironment(SandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return not is_internal_attribute(obj, attr)

    def is_safe_callable(self, obj: Any) -> bool:
        """A mock has every attribute, so only a mark that is really set counts."""
        return not any(getattr(obj, mark, False) is True for mark in ("unsafe_callable", "alters_data"))


class _NativeEnvironment(_TextEnvironment, NativeEnvironment):
    pass


def make_environment(dag: DAG | None, native: bool = False) -> jinja2.Environment:
    options: dict[str, Any] = {"undefined": jinja2.StrictUndefined, "extensions": ["jinja2.ext.do"], "cache_size": 0}
    if dag:
        options["loader"] = jinja2.FileSystemLoader([dag.folder, *(dag.template_searchpath or ())], "utf-8-sig")
        options["undefined"] = dag.template_undefined
        options.update(dag.jinja_environment_kwargs or {})
    environment = (_NativeEnvironment if native else _TextEnvironment)(**options)
    environment.filters.update(FILTERS)
    if dag:
        environment.globals.update(dag.user_defined_macros or {})
        environment.filters.update(dag.user_defined_filters or {})
    return environment


def render_text(text: str, context: AnyContext, environment: jinja2.Environment) -> Any:
    template = environment.from_string(untrusted.current().escape(text, environment))
    # `Template.render` would copy the context, and so work out every value that it holds back.
    names: Any = ChainMap(context, template.globals)  # type: ignore[arg-type]
    try:
        return environment.concat(template.root_render_func(template.new_context(names, shared=True)))
    except Exception:
        environment.handle_exception()


def put_back_templates() -> None:
    """Rendering changes objects in place, and an operator may pick some that were not copied for the try."""
    while _replaced:
        setattr(*_replaced.pop())


class Templater:
    """This mixin renders the fields of operators and notifiers. Providers override its private methods by name."""

    template_fields: Collection[str] = ()
    template_ext: Sequence[str] = ()
    render_template_as_native_obj: bool | None = None
    """None leaves the choice to the DAG."""

    def get_dag(self) -> DAG | None:
        return None

    def get_template_env(self, dag: DAG | None = None) -> jinja2.Environment:
        dag = dag or self.get_dag()
        if self.render_template_as_native_obj is not None:
            return make_environment(dag, self.render_template_as_native_obj)
        return dag.get_template_env() if dag else make_environment(None)

    def prepare_template(self) -> None:
        """This hook is called once template files have been read into their fields, before anything is rendered."""

    def resolve_template_files(self) -> None:
        for name in self.template_fields if self.template_ext else ():
            value = getattr(self, name, None)
            if self._names_file(value):
                setattr(self, name, self._read_if_present(value))
            elif isinstance(value, list) and any(map(self._names_file, value)):
                setattr(self, name, [self._read_if_present(item) if self._names_file(item) else item for item in value])
        self.prepare_template()

    def render_template(
        self,
        content: Any,
        context: AnyContext,
        jinja_env: jinja2.Environment | None = None,
        seen_oids: set[int] | None = None,
    ) -> Any:
        """Render the strings in `content`, at any depth. Objects whose ids are in `seen_oids` stay as they are."""
        seen = set() if seen_oids is None else seen_oids
        if id(content) in seen or untrusted.current().is_kept(content):
            return content

        def render(item: Any) -> Any:
            return self.render_template(item, context, jinja_env, seen)

        match content:
            case str():
                return self._render_string(content, context, jinja_env)
            case Resolvable():
                return content.resolve(context)
            case TextLike():
                return content.with_text(render(str(content)))
            case tuple() if hasattr(content, "_fields"):
                return type(content)(*map(render, content))
            case tuple():
                return tuple(map(render, content))
            case list():
                return list(map(render, content))
            case set():
                return set(map(render, content))
            case dict():
                return {key: render(item) for key, item in content.items()}
        if type(content) not in _SCALARS:
            self._render_nested_template_fields(content, context, jinja_env, seen)
        return content

    def _do_render_template_fields(
        self,
        parent: Any,
        template_fields: Iterable[str],
        context: AnyContext,
        jinja_env: jinja2.Environment | None,
        seen_oids: set[int],
    ) -> None:
        untrusted.current().before_rendering(parent)
        for name in template_fields:
            if not hasattr(parent, name):
                raise InvalidDefinition(
                    f"{type(parent).__name__} lists {name!r} in template_fields, but never sets it."
                )
            value = getattr(parent, name)
            if value is None or (isinstance(value, str | list | tuple | dict) and not value):
                continue
            try:
                rendered = self._render_field(value, context, jinja_env, seen_oids)
            except Exception as error:
                error.add_note(f"while rendering the field {name!r}")
                raise
            setattr(parent, name, rendered)
            if scope.is_reused:
                _replaced.append((parent, name, value))

    def _render_nested_template_fields(
        self, value: Any, context: AnyContext, jinja_env: jinja2.Environment | None, seen_oids: set[int]
    ) -> None:
        if id(value) not in seen_oids and (fields := nested_fields(value)):
            seen_oids.add(id(value))
            self._do_render_template_fields(value, fields, context, jinja_env, seen_oids)

    def _render_field(self, value: Any, context: AnyContext, env: jinja2.Environment | None, seen: set[int]) -> Any:
        if untrusted.current().is_kept(value):
            return value
        if callable(value) and not nested_fields(value) and not isinstance(value, type):
            return value(context=context, jinja_env=env or self.get_template_env())
        return self.render_template(value, context, env, seen)

    def _render_string(self, text: str, context: AnyContext, environment: jinja2.Environment | None) -> Any:
        if self._names_file(text):
            text = self._read_template(text, environment or self.get_template_env())
        dag = self.get_dag()
        has_markers = "{{" in text or "{%" in text or "{#" in text or "\r" in text
        if has_markers or environment or (dag and dag.jinja_environment_kwargs):
            return render_text(text, context, environment or self.get_template_env())
        if (is_native := self.render_template_as_native_obj) is None:
            is_native = dag is not None and dag.render_template_as_native_obj
        if not text.endswith("\n") and not is_native:
            return text
        # Jinja would do the same to plain text.
        text = text.removesuffix("\n")
        return native_concat([text] if text else []) if is_native else text

    def _names_file(self, value: Any) -> bool:
        if not isinstance(value, str) or not value.endswith(tuple(self.template_ext)) or "\n" in value:
            return False
        return not untrusted.current().names_file(value)

    def _read_template(self, name: str, environment: jinja2.Environment) -> str:
        try:
            if environment.loader is None:
                raise jinja2.TemplateNotFound(name)
            return untrusted.current().trust(environment.loader.get_source(environment, name)[0])
        except jinja2.TemplateNotFound:
            if name.endswith(_SCRIPT_ENDINGS):
                return name  # A command may end like a file's name: `touch x.sh`.
            raise

    def _read_if_present(self, name: Any) -> Any:
        try:
            return self._read_template(name, self.get_template_env())
        except jinja2.TemplateNotFound:
            return name  # `prepare_template` may know where it is; if not, rendering reports it.
