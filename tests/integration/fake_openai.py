"""OpenAI's Chat Completions and Responses APIs."""

import re

from langchain_openai import ChatOpenAI

from fake_provider import Provider, as_json, pieces, require

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
AUTHOR = re.compile(r"[^\s<|\\/>]{1,64}")


def check_tools(body, names):
    require(all(map(NAME.fullmatch, names)), "invalid tool name")
    require(names or "tool_choice" not in body, "tool_choice is only allowed with tools")
    choice = body.get("tool_choice", "auto")
    require(isinstance(choice, dict) or choice in ("auto", "none", "required"), "bad tool_choice")


class Completions(Provider):
    path = "/v1/chat/completions"

    def client(self, **options):
        return ChatOpenAI(
            model="gpt-4.1",
            base_url=f"{self.url}/v1",
            use_responses_api=False,
            streaming=bool(self.streaming),
            **{"stream_usage": True, **options},
        )

    def check(self, body):
        check_tools(body, [tool["function"]["name"] for tool in body.get("tools", ())])
        require(body["messages"], "messages is empty")
        waiting = []
        for message in body["messages"]:
            content, calls = message.get("content"), message.get("tool_calls")
            require(content is not None or calls, "content is null")
            require(content != [] and calls != [], "empty array")
            require(AUTHOR.fullmatch(message.get("name", "x")), "invalid message name")
            for part in content if isinstance(content, list) else ():
                media = ("image_url", "input_audio", "file") if message["role"] == "user" else ()
                require(part["type"] in ("text", "refusal", *media), "invalid content type")
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "a result answers no call")
                waiting.remove(message["tool_call_id"])
                continue
            require(not waiting, "a call has no result")
            for one in calls or ():
                require(one["id"] and len(one["id"]) <= 40, "invalid call id")
                require(NAME.fullmatch(one["function"]["name"] or ""), "invalid tool name")
                require(isinstance(one["function"]["arguments"], str), "arguments are not text")
                waiting.append(one["id"])
        require(not waiting, "a call has no result")

    def prompt(self, body):
        return [body.get("tools"), *body["messages"]]

    def response(self, body, reply, sent, cached, received):
        message = {"role": "assistant", "content": reply.text or None}
        if reply.calls:
            message["tool_calls"] = [
                {
                    "id": self.new_id("call"),
                    "type": "function",
                    "function": {"name": name, "arguments": as_json(arguments)},
                }
                for name, arguments in reply.calls
            ]
        finish = "tool_calls" if reply.calls else "stop"
        return {
            "id": self.new_id("chatcmpl"),
            "object": "chat.completion",
            "created": 1,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": sent,
                "completion_tokens": received,
                "total_tokens": sent + received,
                "prompt_tokens_details": {"cached_tokens": cached},
            },
        }

    def events(self, body, response):
        head = response | {"object": "chat.completion.chunk", "usage": None}
        (choice,) = response["choices"]

        def chunk(finish=None, **delta):
            return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

        yield chunk(role="assistant", content="")
        for piece in pieces(choice["message"]["content"] or ""):
            yield chunk(content=piece)
        for index, one in enumerate(choice["message"].get("tool_calls", ())):
            function = one["function"]
            opening = one | {"index": index, "function": function | {"arguments": ""}}
            yield chunk(tool_calls=[opening])
            for piece in pieces(function["arguments"]):
                yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
        yield chunk(choice["finish_reason"])
        if body.get("stream_options", {}).get("include_usage"):
            yield head | {"choices": [], "usage": response["usage"]}
        yield "[DONE]"


class Responses(Provider):
    path = "/v1/responses"

    def __init__(self, streaming=None):
        super().__init__(streaming)
        # By id: each reasoning item, and the id of the item that came behind it.
        self._reasoning = {}

    def client(self, **options):
        return ChatOpenAI(
            model="gpt-5",
            base_url=f"{self.url}/v1",
            use_responses_api=True,
            streaming=bool(self.streaming),
            **options,
        )

    def check(self, body):
        check_tools(body, [tool["name"] for tool in body.get("tools", ())])
        items = body["input"]
        require(items, "input is empty")
        ids = [item["id"] for item in items if item.get("id")]
        require(len(ids) == len(set(ids)), "duplicate item")
        waiting = []
        for item, following in zip(items, [*items[1:], {}], strict=True):
            kind = item.get("type", "message")
            if kind == "reasoning":
                issued, partner = self._reasoning.get(item["id"], ({}, None))
                same = all(item.get(k) == issued.get(k) for k in ("summary", "encrypted_content"))
                require(same, "reasoning was modified")
                require(following.get("id") == partner, "reasoning lacks its following item")
            elif kind == "function_call":
                require(item["call_id"] and len(item["call_id"]) <= 64, "invalid call id")
                require(NAME.fullmatch(item["name"] or ""), "invalid tool name")
                require(isinstance(item["arguments"], str), "arguments are not text")
                waiting.append(item["call_id"])
            elif kind == "function_call_output":
                require(item["call_id"] in waiting, "a result answers no call")
                waiting.remove(item["call_id"])
            else:
                require(kind == "message" and "name" not in item, "unknown item or field")
                require(item.get("id", "msg").startswith("msg"), "invalid message id")
        require(not waiting, "a call has no result")
        for reasoning, (_, partner) in self._reasoning.items():
            require(partner not in ids or reasoning in ids, "an item lacks its reasoning")

    def prompt(self, body):
        return [body.get("tools"), body.get("instructions"), *body["input"]]

    def response(self, body, reply, sent, cached, received):
        output = []
        if reply.text or not reply.calls:
            part = {"type": "output_text", "text": reply.text, "annotations": []}
            message = {"type": "message", "id": self.new_id("msg"), "role": "assistant"}
            output.append(message | {"status": "completed", "content": [part]})
        output += [
            {
                "type": "function_call",
                "id": self.new_id("fc"),
                "call_id": self.new_id("call"),
                "name": name,
                "arguments": as_json(arguments),
                "status": "completed",
            }
            for name, arguments in reply.calls
        ]
        reasoning = {
            "type": "reasoning",
            "id": self.new_id("rs"),
            "summary": [{"type": "summary_text", "text": reply.thinking}],
            "encrypted_content": self.new_id("sealed"),
        }
        self._reasoning[reasoning["id"]] = reasoning, output[0]["id"]
        return {
            "id": self.new_id("resp"),
            "object": "response",
            "created_at": 1,
            "status": "completed",
            "model": body["model"],
            "output": [reasoning, *output],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": sent,
                "input_tokens_details": {"cached_tokens": cached},
                "output_tokens": received,
                "output_tokens_details": {"reasoning_tokens": received // 2},
                "total_tokens": sent + received,
            },
        }

    def events(self, body, response):
        started = response | {"status": "in_progress", "output": [], "usage": None}
        yield {"type": "response.created", "response": started}
        for index, item in enumerate(response["output"]):
            for name, fields in _item_events(item):
                where = {"output_index": index, "item_id": item["id"]}
                yield {"type": f"response.{name}", **where, **fields}
        yield {"type": "response.completed", "response": response}


def _item_events(item):
    if item["type"] == "reasoning":
        (part,), at = item["summary"], {"summary_index": 0}
        yield "output_item.added", {"item": item | {"summary": [], "encrypted_content": None}}
        yield "reasoning_summary_part.added", at | {"part": part | {"text": ""}}
        for piece in pieces(part["text"]):
            yield "reasoning_summary_text.delta", at | {"delta": piece}
    elif item["type"] == "message":
        (part,), at = item["content"], {"content_index": 0}
        yield "output_item.added", {"item": item | {"content": []}}
        yield "content_part.added", at | {"part": part | {"text": ""}}
        for piece in pieces(part["text"]):
            yield "output_text.delta", at | {"delta": piece}
        yield "output_text.done", at | {"text": part["text"]}
    else:
        yield "output_item.added", {"item": item | {"arguments": ""}}
        for piece in pieces(item["arguments"]):
            yield "function_call_arguments.delta", {"delta": piece}
    yield "output_item.done", {"item": item}
