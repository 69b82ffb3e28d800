"""Text for tables in a terminal."""


def inert(text: str) -> str:
    """`text` on one line, with whatever a terminal would act on or hide written as an escape."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def show_size(nbytes: int) -> str:
    amount = float(nbytes)
    for unit in ("B", "KiB", "MiB", "GiB", "TiB", "PiB"):
        if round(amount, 1) < 1024 or unit == "PiB":
            break
        amount /= 1024
    return f"{nbytes} B" if unit == "B" else f"{amount:,.1f} {unit}"
