"""Deciding whether a contender computed the right thing.

truth         what a kind may name as its source of truth
references/   the sources that compute the right results themselves
judge         a comparison's verdicts, from its source of truth or else from `peers`

The other modules hold arrays against each other, at the tolerances in `tolerances`.
"""
