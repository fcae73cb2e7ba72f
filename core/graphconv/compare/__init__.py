"""Tells whether two nets are the same and, if not, which layer differs.

    view/       groups the steps of each net's canonical program into ops
    match/      guesses which ops go together; it can never cause `same`
    check/      gives each pair its evidence: proved, sampled, refuted or unknown
    numeric/    runs the nets, and regions of them on probes
    beyond/     does all that again at other sizes and along other branches
    verdict.py  decides from the evidence, with what allow.py excuses
    explain/    groups the findings and words them; it can never change the verdict
    render/     the terminal and the page

`comparing.py` goes through these in order. A large file that `check/copies.py` finds to be a copy skips the others.
"""

from graphconv.compare.comparing import diff, pair_weights
from graphconv.compare.comparison import Comparison
from graphconv.compare.records import Counterexample, Difference, Pair, Parameter, Undecided
from graphconv.compare.verdict import EXIT_CODES

__all__ = [
    "EXIT_CODES",
    "Comparison",
    "Counterexample",
    "Difference",
    "Pair",
    "Parameter",
    "Undecided",
    "diff",
    "pair_weights",
]
