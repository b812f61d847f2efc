"""LlamaIndex's OpenAI client as the judge and the question writer, against a loopback server."""

from llama_index.llms.openai import OpenAI

from ..evaluation.test_judge import check_openai_client


async def test_llamaindex_openai_client():
    await check_openai_client(
        "llamaindex/memory",
        lambda url: OpenAI("gpt-4o-mini", api_base=url, api_key="none", max_retries=0),
    )
