from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.model.masking import Masker


def masker_of(*secrets):
    masker = Masker()
    for secret in secrets:
        masker.add(secret)
    return masker


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.text("abc", min_size=4, max_size=6), max_size=3), st.lists(st.text("abc\n", max_size=7)))
def test_how_a_stream_is_cut_makes_no_difference(secrets, chunks):
    masker = masker_of(*secrets)
    streamed = b"".join(masker.feed(chunk.encode()) for chunk in chunks) + masker.flush()
    assert streamed.decode() == masker.mask("".join(chunks))


def test_a_secret_is_masked_as_urls_and_json_spell_it():
    assert masker_of('p@ss "wörd').mask('x://u:p%40ss%20%22w%C3%B6rd@h "p@ss \\"w\\u00f6rd"') == 'x://u:***@h "***"'
