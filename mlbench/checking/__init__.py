"""Deciding whether a contender computed the right thing.

truth         what a kind may name as its source of truth
references/   the sources that compute the right results themselves
judge         a comparison's verdicts, from its source of truth or else from `peers`
lossy         contenders that are held to a budget of `quality` instead of a tolerance
linking       which contenders were shown to compute the same
later         later calls, and calls on new values
harder        harder inputs than the stated ones

The other modules hold arrays against each other, at the tolerances in `tolerances`.
"""
