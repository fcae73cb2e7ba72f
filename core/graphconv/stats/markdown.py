"""The summary for TensorBoard's Text tab."""

from graphconv.stats.report import Report


def summary(report: Report) -> str:
    bounded = report.totals.unknown
    rows = [f"| {k} | {'at least ' * (k in bounded)}{v:,} |" for k, v in report.totals.amounts().items()]
    return "\n".join(["| figure | total |", "|---|--:|", *rows])
