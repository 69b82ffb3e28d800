"""The release of optree that the dialect matches. Libraries read it to choose what to call."""

__version__ = "0.20.0"
