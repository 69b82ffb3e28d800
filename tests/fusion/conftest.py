from tests.fusion.support import tiny_maps_too  # noqa: F401
