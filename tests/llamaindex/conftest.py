import pytest


@pytest.fixture(autouse=True)
def no_default_llm(monkeypatch):
    """Any test fails if `Settings.llm` is resolved."""

    def refuse(*args, **kwargs):
        raise AssertionError("an LLM was resolved")

    monkeypatch.setattr("llama_index.core.settings.resolve_llm", refuse)
