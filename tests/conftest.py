import os
from collections import Counter

from hypothesis import settings

os.environ |= {
    "ANONYMIZED_TELEMETRY": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
}

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_terminal_summary(terminalreporter):
    """Here, because with several workers only this conftest reaches the process that reports."""
    skipped = terminalreporter.stats.get("skipped", [])
    for reason, count in Counter(each.longrepr[2] for each in skipped).items():
        terminalreporter.write_line(f"{count} tests: {reason}")
