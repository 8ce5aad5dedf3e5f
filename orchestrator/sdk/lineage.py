"""Hook-level lineage: what hooks and storage paths have read and written in this process."""

import contextlib
import json
import logging
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache, partialmethod
from typing import Any

from orchestrator.sdk import providers, scope
from orchestrator.sdk.assets import Asset
from orchestrator.sdk.configuration import conf

log = logging.getLogger("airflow.task")


@dataclass
class AssetLineageInfo:
    asset: Asset
    count: int
    context: Any


@dataclass
class ExtraLineageInfo:
    key: str
    value: Any
    count: int
    context: Any


@dataclass
class HookLineage:
    inputs: list[AssetLineageInfo] = field(default_factory=list)
    outputs: list[AssetLineageInfo] = field(default_factory=list)
    extra: list[ExtraLineageInfo] = field(default_factory=list)


class _Tally(dict[Hashable, Any]):
    """This counts equal reports, and keeps as many different ones as an option of [lineage] allows."""

    def __init__(self, option: str, usual: int) -> None:
        self._option, self._most = option, conf.getint("lineage", option, fallback=usual)

    def add(self, name: str, details: object, report: AssetLineageInfo | ExtraLineageInfo) -> None:
        key = (name, json.dumps(details, default=str, skipkeys=True), id(report.context))
        if key in self:
            self[key].count += 1
        elif len(self) < self._most:
            self[key] = report
            if len(self) == self._most:
                log.warning("Hooks' further lineage is not kept ([lineage] %s is %d).", self._option, self._most)


class HookLineageCollector:
    def __init__(self) -> None:
        self._assets = {side: _Tally("max_assets_per_collector", 100) for side in ("inputs", "outputs")}
        self._extra = _Tally("max_extras_per_collector", 200)

    def create_asset(
        self,
        *,
        scheme: str | None = None,
        uri: str | None = None,
        name: str | None = None,
        group: str | None = None,
        asset_kwargs: Mapping[str, Any] | None = None,
        asset_extra: Mapping[str, Any] | None = None,
    ) -> Asset | None:
        """What makes no asset is left out, since lineage must not fail a task."""
        with contextlib.suppress(Exception):
            if uri or name:
                return Asset(name, uri, group=group, extra=asset_extra)
            asset: Asset = offered_for(scheme, "factory")(**asset_kwargs or {}, extra=asset_extra)
            return asset
        return None

    def _add(self, side: str, context: Any, scheme: str | None = None, uri: str | None = None, **more: Any) -> None:
        more = {name.replace("dataset_", "asset_"): value for name, value in more.items()}
        if asset := self.create_asset(scheme=scheme, uri=uri, **more):
            self._assets[side].add(asset.uri, asset.extra, AssetLineageInfo(asset, 1, context))

    add_input_asset = add_input_dataset = partialmethod(_add, "inputs")
    add_output_asset = add_output_dataset = partialmethod(_add, "outputs")

    def add_extra(self, context: Any, key: str, value: Any) -> None:
        if key and value:
            self._extra.add(key, value, ExtraLineageInfo(key, value, 1, context))

    @property
    def collected_assets(self) -> HookLineage:
        inputs, outputs = self._assets.values()
        return HookLineage([*inputs.values()], [*outputs.values()], [*self._extra.values()])

    @property
    def has_collected(self) -> bool:
        return any((*self._assets.values(), self._extra))


collector = cache(HookLineageCollector)
scope.after_try[__name__] = collector.cache_clear


def offered_for(scheme: str | None, part: str) -> Any:
    """Return a provider's `handler`, `factory` or `to_openlineage_converter` for a scheme of URIs, or None."""
    offers = (item for kind in ("asset-uris", "dataset-uris") for _, item in providers.offered(kind))
    return next(
        (providers.import_string(item[part]) for item in offers if scheme in item["schemes"] and item.get(part)), None
    )
