from hf_dsre.models import tokenization


def test_a_look_up_keeps_its_words_when_another_finds_the_cache_full(monkeypatch):
    def lengths(words):
        if words == ["late"]:  # as if another thread filled the cache, and looked up a word, just now
            monkeypatch.setattr(tokenization, "_MAX_CACHED", 1)
            assert memo.of(["other"]) == [[5]]
        return [[len(word)] for word in words]

    memo = tokenization._Memo(lengths)
    memo.of(["ab"])
    assert memo.of(["ab", "late"]) == [[2], [4]]
