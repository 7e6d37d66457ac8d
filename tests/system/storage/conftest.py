from tests.system.e2e.conftest import gateway, model

__all__ = ["gateway", "model"]
