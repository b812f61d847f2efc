import os

from hypothesis import settings

os.environ |= {
    "ANONYMIZED_TELEMETRY": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
}

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
