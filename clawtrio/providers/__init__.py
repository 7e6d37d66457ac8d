"""Model servers behind the `ports.Model` interface: choosing one, calling it, and failing over."""

from clawtrio.providers.local import LocalModels, local_models
from clawtrio.providers.models import Models

__all__ = ["LocalModels", "Models", "local_models"]
