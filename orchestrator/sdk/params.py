"""Params: values with defaults and a JSON Schema, which a run's conf may override."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import ItemsView, Iterator, Mapping, MutableMapping, ValuesView
from typing import TYPE_CHECKING, Any

from orchestrator.errors import UserError
from orchestrator.model import values
from orchestrator.model.params import check_value
from orchestrator.model.redaction import unmask
from orchestrator.sdk import masking
from orchestrator.sdk.arguments import NOTSET
from orchestrator.sdk.exceptions import InvalidArguments, ParamValidationError
from orchestrator.sdk.serialization import encode
from orchestrator.sdk.templating import AnyContext, Resolvable

if TYPE_CHECKING:
    from orchestrator.sdk.dag import DAG


class Param:
    """A param is a default with a JSON Schema, which its keywords give: `Param(3, type="integer", minimum=1)`."""

    def __init__(self, default: Any = NOTSET, description: str | None = None, **kwargs: Any) -> None:
        self.value = default
        self.description = description
        self.schema: dict[str, Any] = kwargs.pop("schema") if "schema" in kwargs else kwargs

    @property
    def has_value(self) -> bool:
        return self.value is not NOTSET and self.value is not None

    def resolve(self, value: Any = NOTSET, suppress_exception: bool = False, name: str = "value") -> Any:
        """Return `value`, or else the default, checked against the schema."""
        value = self.value if value is NOTSET else value
        try:
            if value is NOTSET:
                raise UserError(f"The param {name!r} has no default, and was given no value.")
            if self.schema:
                check_value(name, value, self.schema)
        except UserError as error:
            if suppress_exception:
                return None
            raise ParamValidationError(str(error)) from None
        return value

    def dump(self) -> dict[str, Any]:
        value = None if self.value is NOTSET else self.value
        return {"value": value, "description": self.description, "schema": self.schema}

    def __repr__(self) -> str:
        return f"Param({self.value!r})"


class ParamsDict(MutableMapping[str, Any]):
    """A `ParamsDict` reads like a dict of values, and remembers the `Param` behind each."""

    def __init__(self, dict_obj: Mapping[str, Any] | None = None, suppress_exception: bool = False) -> None:
        self._params: dict[str, Param] = {}
        self.suppress_exception = suppress_exception
        if dict_obj:
            self.declare(dict_obj)

    def declare(self, params: Mapping[str, Any]) -> None:
        """Add params. A plain value for a known name becomes its default, and keeps its schema."""
        if not isinstance(params, Mapping):
            raise InvalidArguments(f"params must be a dict, not {type(params).__name__}")
        for name, value in params.items():
            if not isinstance(value, Param):
                known = self._params.get(name) or Param()
                value = Param(value, known.description, schema=known.schema)
            self._params[name] = value

    def get_param(self, key: str) -> Param:
        return self._params[key]

    def __getitem__(self, key: str) -> Any:
        param = self._params[key]
        return param.resolve(NOTSET, self.suppress_exception, key) if param.value is NOTSET else param.value

    def __setitem__(self, key: str, value: Any) -> None:
        if key in self._params and not isinstance(value, Param):
            self._params[key].resolve(value, self.suppress_exception, key)
        self.declare({key: value})

    def __delitem__(self, key: str) -> None:
        del self._params[key]

    def __contains__(self, key: object) -> bool:
        return key in self._params

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __len__(self) -> int:
        return len(self._params)

    def __eq__(self, other: object) -> bool:
        return self.dump() == (other.dump() if isinstance(other, ParamsDict) else other)

    def __repr__(self) -> str:
        return repr(self.dump())

    def __copy__(self) -> ParamsDict:
        return ParamsDict(self, self.suppress_exception)

    def items(self) -> ItemsView[str, Any]:
        """The values are `Param` objects, as in Airflow."""
        return self._params.items()

    def values(self) -> ValuesView[Any]:
        return self._params.values()

    def dump(self) -> dict[str, Any]:
        return {name: None if param.value is NOTSET else param.value for name, param in self._params.items()}

    def validate(self) -> dict[str, Any]:
        return {name: param.resolve(NOTSET, self.suppress_exception, name) for name, param in self._params.items()}


def params_of_try(dag_params: ParamsDict, task_params: Mapping[str, Any], conf: Mapping[str, Any]) -> dict[str, Any]:
    """A run's conf overrides the task's params, which override the DAG's."""
    declared = ParamsDict(dag_params)
    declared.declare(task_params)
    masking.hide_within(declared.dump())
    chosen = {}
    for name, param in declared.items():
        value = conf[name] if name in conf else copy.deepcopy(param.value)
        # The DAG's own params were checked before the run began, and the checker is slow to load.
        is_checked = value is not NOTSET and name in dag_params and dag_params.get_param(name) is param
        chosen[name] = value if is_checked and not _holds_secret(name, param) else param.resolve(value, name=name)
    return {**chosen, **conf}


def shown_default(name: str, encoded: str) -> Any:
    """Return a param's default as the server knows it, and so as the trigger form and the API show it."""
    return masking.redacted(values.plain(encoded), name)


def unmask_defaults(conf: dict[str, Any], params: ParamsDict) -> None:
    """Where a run's conf repeats a masked default, put in the real one."""
    masking.hide_within(params.dump())
    for name in conf.keys() & params.keys():
        if (param := params.get_param(name)).has_value:
            with contextlib.suppress(values.Unstorable):
                shown = shown_default(name, encode(param.value))
                conf[name] = unmask(conf[name], shown, copy.deepcopy(param.value), name)


def _holds_secret(name: str, param: Param) -> bool:
    """The server lacks the real default of such a param, or a part of its schema, and so has not checked it all."""
    parts = {name: param.value, "": param.schema}
    return bool(param.schema) and masking.redacted(parts) is not parts


class DagParam(Resolvable):
    """This stands for an argument of a `@dag` function. A task receives the value that it has in that run."""

    def __init__(self, current_dag: DAG, name: str, default: Any = NOTSET) -> None:
        if default is not NOTSET or name not in current_dag.params:
            current_dag.params.declare({name: default})
        self.name = name

    def resolve(self, context: AnyContext) -> Any:
        return context["params"][self.name]

    def __str__(self) -> str:
        return f"{{{{ params[{self.name!r}] }}}}"
