"""The scenarios by name. Only the process that runs one imports it."""

SCENARIOS = {
    name: f"stress.scenarios.{module}:{name.replace('-', '_')}"
    for module, names in {
        "registration": [
            "distinct-types",
            "foreign-types",
            "late-types",
            "exported-types",
            "one-winner",
            "linearizable",
        ],
        "namespaces": ["namespaces", "dict-order"],
        "containers": ["mutation", "callbacks"],
        "treedefs": ["cycles", "eviction", "large-trees", "shared-treedefs"],
        "names": ["names"],
        "executor": ["maps", "interrupts", "wake-ups"],
        "streams": ["streams", "interrupted-streams"],
        "greenlets": ["greenlets"],
        "handlers": ["signals"],
        "arrays": ["blocks", "block-interrupts", "results"],
        "fusion": ["fusion", "fusion-interrupts"],
        "sharing": ["shared-memory"],
        "formats": ["classes", "loaders"],
        "checkpoints": ["checkpoints", "shards", "saving-maps"],
        "steering": ["steering"],
        "processes": ["fork", "daemons"],
    }.items()
    for name in names
}
