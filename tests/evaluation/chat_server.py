"""An OpenAI-compatible chat service on the loopback interface. A function stands in for its model."""

import json

from ..embedding_server import EmbeddingServer, Handler


def data_in(prompt):
    return json.loads(next(line for line in prompt.split("\n") if line.startswith("{")))


def honest(prompt):
    """A passage answers the query whose last word it holds."""
    data = data_in(prompt)
    return "2" if data["query"].split()[-1] in data["passage"] else "0"


class ChatServer(EmbeddingServer):
    """Its first request is refused with 429."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass, self.prompts = ChatHandler, []


class ChatHandler(Handler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = request["messages"][-1]["content"]
        self.server.prompts.append(prompt)
        if self.server.prompts[0] is prompt:
            return self.reply(429, {"error": {"message": "Slow down."}})
        data = data_in(prompt)
        content = honest(prompt) if "query" in data else f"Why {data['passage'].split()[-1]}"
        message = {"role": "assistant", "content": content}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return self.reply(200, {"id": "1", "model": request["model"], "choices": [choice]})
