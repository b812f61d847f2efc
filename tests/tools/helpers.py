"""One face for both frameworks' tools."""

import json

from langchain_core.tools import BaseTool

from ..backends import passage


class Client:
    def __init__(self, tools):
        self.tools = tools
        self.run = tools.run
        self.named = {
            each.name if isinstance(each, BaseTool) else each.metadata.name: each for each in tools
        }

    def text(self, name, /, **arguments):
        tool = self.named[name]
        return tool.invoke(arguments) if isinstance(tool, BaseTool) else tool(**arguments).content

    def __call__(self, name, /, **arguments):
        return json.loads(self.text(name, **arguments))

    async def acall(self, name, /, **arguments):
        tool = self.named[name]
        if isinstance(tool, BaseTool):
            return json.loads(await tool.ainvoke(arguments))
        return json.loads((await tool.acall(**arguments)).content)

    def pages(self, name, offset=0, **arguments):
        while offset is not None:
            reply = self(name, offset=offset, **arguments)
            yield reply
            offset = reply["next_offset"]

    def every(self, name, key="passages", **arguments):
        return [each for reply in self.pages(name, **arguments) for each in reply[key]]

    def best(self, query):
        return self("search", query=query)["passages"][0]


def client(retriever, **options):
    return Client(retriever.as_tools(**options))


def texts(entries):
    return [
        each["text"] for each in (entries["passages"] if isinstance(entries, dict) else entries)
    ]


def cite(*entries):
    return " ".join(f"[[cite:{each['id']}]]" for each in entries)


STEPS = [
    "打开水箱",
    "取出滤网",
    "错误码 E42 表示水泵堵塞",
    "清洗叶轮",
    "装回滤网",
    "重新启动",
    "联系售后",
]


def step(n, text=None, **changes):
    metadata = {"source": "手册.pdf", "page": n // 2, "page_label": str(n // 2 + 1)}
    metadata |= {"start_index": n % 2 * 100, "heading": "排障", "tenant": "acme"}
    return passage(f"step{n}", text or STEPS[n], **metadata | changes)


# Out of order, as a store may list them.
CORPUS = [
    *map(step, [4, 1, 6, 2, 0, 5, 3]),
    passage("faq", "Refunds take five days", source="docs/faq.md", tenant="acme"),
    passage("secret", "E42 recall, codename BLUEFIN", source="merger.md", tenant="rival"),
    step(2, "rival margin note", tenant="rival", start_index=50).copy(passage("note", "").id),
]
