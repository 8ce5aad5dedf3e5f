"""`@asset`: one function as an asset, the task that updates it, and the DAG that runs the task."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from orchestrator.decorators.base import Task
from orchestrator.model.protocol import EventQuery
from orchestrator.model.signatures import named_parameters, signature_of
from orchestrator.operators.python import PythonOperator
from orchestrator.sdk.assets import Asset, AssetAll, AssetWatcher, BaseAsset
from orchestrator.sdk.dag import SdkDAG
from orchestrator.sdk.exceptions import InvalidDefinition
from orchestrator.sdk.rpc import server

_NOT_INLETS = ("self", "context", "outlet_events")


class _AssetMainOperator(PythonOperator):
    """This passes the function its own asset as `self`, the `context`, and for any other name, that asset."""

    def determine_kwargs(self, context: Mapping[str, Any]) -> Mapping[str, Any]:
        own = {"self": self.outlets[0], "context": self._context, "outlet_events": context["outlet_events"]}
        asked = {name: own[name] for name in signature_of(self.python_callable).parameters if name in own}
        return asked | {name: self._find(name) for name in _inlet_names(self.python_callable)}

    def execute(self, context: Any) -> Any:
        self._context = context
        return super().execute(context)

    @staticmethod
    def _find(name: str) -> Asset:
        """Return the asset if this file has defined it. Otherwise its latest event tells the URI."""
        if name in _defined:
            return _defined[name]
        events = server().find_asset_events(EventQuery(asset=Asset.ref(name=name).key, newest_first=True, limit=1))
        return Asset(name, events[0].update.asset.uri if events else None)


_defined: dict[str, Asset] = {}


class AssetDecorator:
    """`@asset` also takes the arguments of `DAG`, of which `schedule` is required. The DAG is of dialect 3."""

    def __call__(
        self,
        *,
        schedule: Any,
        name: str | None = None,
        uri: str | None = None,
        group: str | None = None,
        extra: Mapping[str, Any] | None = None,
        watchers: Sequence[AssetWatcher] = (),
        dag_id: str | None = None,
        **dag_options: Any,
    ) -> Callable[[Callable[..., Any]], Asset]:
        def decorate(function: Callable[..., Any]) -> Asset:
            chosen = name or function.__name__
            if chosen in _NOT_INLETS:
                raise InvalidDefinition(f"An asset cannot be called {chosen!r}: as an argument, that has its own use.")
            _defined[chosen] = made = Asset(chosen, uri, group=group, extra=extra, watchers=watchers)
            _build_dag(function, [made], dag_id or chosen, schedule=schedule, **dag_options)
            return made

        return decorate

    def multi(
        self, *, schedule: Any, outlets: Collection[BaseAsset], dag_id: str | None = None, **dag_options: Any
    ) -> Callable[[Callable[..., Any]], BaseAsset]:
        """Make one function update several assets. As a schedule, the result means all of them."""

        def decorate(function: Callable[..., Any]) -> BaseAsset:
            if not outlets:
                raise InvalidDefinition("@asset.multi needs at least one asset in `outlets`.")
            _build_dag(function, list(outlets), dag_id or function.__name__, schedule=schedule, **dag_options)
            return AssetAll(*outlets)

        return decorate


def _build_dag(function: Callable[..., Any], outlets: Sequence[BaseAsset], dag_id: str, **options: Any) -> None:
    with SdkDAG(dag_id, **options):
        if isinstance(function, Task):
            function.override(outlets=[*function.kwargs.get("outlets", ()), *outlets])()
        else:
            inlets = [Asset.ref(name=name) for name in _inlet_names(function)]
            _AssetMainOperator(task_id=function.__name__, python_callable=function, inlets=inlets, outlets=outlets)


def _inlet_names(function: Callable[..., Any]) -> list[str]:
    parameters = named_parameters(signature_of(function))
    return [each.name for each in parameters if each.name not in _NOT_INLETS and each.default is each.empty]


asset = AssetDecorator()
