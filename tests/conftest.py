from hypothesis import HealthCheck, settings

from tests.support import examples

settings.register_profile(
    "seeded",
    max_examples=examples(100),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
