from hypothesis import given
from hypothesis import strategies as st

from mlbench.kinds.llm import source

LENGTH = 400


def tokenizer(text, **_):
    """Every token is another."""
    return {"input_ids": list(range(LENGTH))}


@given(st.integers(1, 5000))
def test_a_prompt_has_its_length_and_its_first_token_and_ends_on_what_is_new(count):
    ids = source._tokenised(tokenizer, source.Wanted(None, None, count, 1))
    assert (len(ids), ids[0]) == (count, 0)
    assert set(ids[-source.UNSEEN_TOKENS :]).isdisjoint(ids[: -source.UNSEEN_TOKENS])
