"""Numbers as a person wants to read them. All of it is ASCII."""

_COUNT_UNITS = ("", "K", "M", "G", "T", "P", "E")
_BYTE_UNITS = (" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB")
_TIME_UNITS = (" ns", " us", " ms", " s")


def _scaled(amount: int, base: int, units: tuple[str, ...]) -> str:
    """Three significant digits and a unit."""
    if amount < 1000:
        return f"{amount}{units[0]}"
    for power, unit in enumerate(units[1:], 1):
        if amount < 999.5 * base**power:
            scaled = amount / base**power
            decimals = 2 if scaled < 9.995 else 1 if scaled < 99.95 else 0
            return f"{scaled:.{decimals}f}{unit}"
    return f"1e{len(str(amount)) - 1}+{units[0]}"


def count_text(count: int) -> str:
    """`25.6M`"""
    return _scaled(count, 1000, _COUNT_UNITS)


def bytes_text(nbytes: int) -> str:
    """`97.5 MiB`"""
    return _scaled(nbytes, 1024, _BYTE_UNITS)


def time_text(nanoseconds: int) -> str:
    """`12.3 ms`"""
    if nanoseconds >= 999.5e9:
        return f"{nanoseconds / 1e9:,.0f} s"
    return _scaled(nanoseconds, 1000, _TIME_UNITS)


def share_text(part: int, whole: int) -> str:
    """`12.5%`. Rounding never makes something look like nothing, or a part like the whole."""
    if part in (0, whole):
        return "100%" if part else ""
    share = 100 * part / whole
    return "<0.1%" if share < 0.05 else f"{min(share, 99.9):.1f}%"


def plural(count: int, noun: str) -> str:
    """`1 op`, `1,200 ops`"""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
