"""`ProvidersManager`, by which providers and DAG code ask what the installed providers offer."""

from typing import Any, NamedTuple

from orchestrator.sdk import providers
from orchestrator.sdk.providers import ProviderInfo


class HookInfo(NamedTuple):
    hook_class_name: str
    package_name: str
    connection_type: str


class DialectInfo(NamedTuple):
    name: str
    dialect_class_name: str
    provider_name: str


def _class_names(kind: str) -> Any:
    return property(lambda self: sorted({name for _, name in providers.offered(kind)}))


class ProvidersManager:
    extra_links_class_names = _class_names("extra-links")
    secrets_backend_class_names = _class_names("secrets-backends")
    queue_class_names = _class_names("queues")
    filesystem_module_names = _class_names("filesystems")
    notification = _class_names("notifications")

    @property
    def providers(self) -> dict[str, ProviderInfo]:
        return providers.installed()

    @property
    def hooks(self) -> dict[str, HookInfo]:
        return {
            item["connection-type"]: HookInfo(item["hook-class-name"], package, item["connection-type"])
            for package, item in providers.offered("connection-types")
        }

    @property
    def dialects(self) -> dict[str, DialectInfo]:
        return {
            item["dialect-type"]: DialectInfo(item["dialect-type"], item["dialect-class-name"], package)
            for package, item in providers.offered("dialects")
        }

    def initialize_providers_list(self) -> None:
        providers.installed()

    initialize_providers_hooks = initialize_providers_queues = initialize_providers_list
