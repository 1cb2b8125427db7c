import pytest


class WordJudge:
    """Scores a text high if it says "will", and keeps the batches it was given."""

    def __init__(self):
        self.batches = []

    @property
    def texts(self):
        return [text for batch in self.batches for text in batch]

    def scores(self, statement, texts):
        self.batches.append(list(texts))
        return [0.9 if "will" in text else 0.1 for text in texts]


@pytest.fixture
def judge():
    return WordJudge()
