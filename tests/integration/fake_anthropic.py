"""Anthropic's Messages API, for a model whose thinking is bound to all that came before it."""

import hashlib
import json
import re

from langchain_anthropic import ChatAnthropic

from fake_provider import Provider, as_json, pieces, require

NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
FIELDS = {
    "text": {"text", "citations", "cache_control"},
    "image": {"source", "cache_control"},
    "thinking": {"thinking", "signature"},
    "tool_use": {"id", "name", "input", "caller", "cache_control"},
    "tool_result": {"tool_use_id", "content", "is_error", "cache_control"},
}


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def turns(body):
    """Neighbouring messages of one role count as one."""
    merged = []
    for message in body["messages"]:
        if not merged or merged[-1][0] != message["role"]:
            merged.append((message["role"], []))
        merged[-1][1].extend(blocks(message["content"]))
    return merged


def uncached(value):
    """Moving a cache breakpoint changes no prefix."""
    if isinstance(value, dict):
        return {key: uncached(item) for key, item in value.items() if key != "cache_control"}
    return [uncached(item) for item in value] if isinstance(value, list) else value


def sign(thinking, prefix):
    # Earlier thinking may be left out, so it is no part of the prefix.
    prefix = [one for one in prefix if not (isinstance(one, dict) and one["type"] == "thinking")]
    return ".".join(
        hashlib.sha256(json.dumps(part, sort_keys=True).encode()).hexdigest()[:16]
        for part in (thinking, prefix)
    )


def check_block(block):
    require(block["type"] in FIELDS, "invalid content type")
    require(block.keys() <= FIELDS[block["type"]] | {"type"}, "extra inputs are not permitted")
    if block["type"] == "text":
        require(block["text"].strip(), "text is blank")
    elif block["type"] == "tool_use":
        require(NAME.fullmatch(block["id"] or ""), "invalid call id")
        require(block["name"], "invalid tool name")
        require(isinstance(block["input"], dict), "input is not an object")
    elif block["type"] == "tool_result":
        require(block.get("content") or not block.get("is_error"), "an error result is empty")
        for inner in block["content"] if isinstance(block.get("content"), list) else ():
            check_block(inner)


class Messages(Provider):
    path = "/v1/messages"

    def client(self, **options):
        return ChatAnthropic(
            model="claude-sonnet-5-5",
            base_url=self.url,
            max_tokens=4096,
            thinking={"type": "adaptive"},
            streaming=bool(self.streaming),
            **options,
        )

    def check(self, body):
        names = [tool["name"] for tool in body.get("tools", ())]
        require(all(map(NAME.fullmatch, names)), "invalid tool name")
        require(len(names) == len(set(names)), "tool names must be unique")
        choice = body.get("tool_choice", {"type": "auto"})
        require(choice["type"] in ("auto", "none"), "thinking forbids a forced tool")
        require(json.dumps(body).count('"cache_control"') <= 4, "too many cache breakpoints")
        require(all(message["content"] for message in body["messages"]), "content is empty")
        for block in blocks(body.get("system") or []):
            check_block(block)
        history = turns(body)
        require(history and history[-1][0] == "user", "the last message must be the user's")
        waiting, used = [], []
        for role, content in history:
            require(role in ("user", "assistant"), "invalid role")
            for block in content:
                check_block(block)
            results = [b["tool_use_id"] for b in content if b["type"] == "tool_result"]
            require(set(results) <= set(waiting), "a result answers no call")
            require(sorted(results) == sorted(waiting), "a call has no result")
            first = content[: len(results)]
            require(all(b["type"] == "tool_result" for b in first), "results must come first")
            require(content[-1]["type"] != "thinking", "a message ends in thinking")
            waiting = [block["id"] for block in content if block["type"] == "tool_use"]
            used += waiting
        require(len(used) == len(set(used)), "call ids must be unique")
        prompt = self.prompt(body)
        for index, block in enumerate(prompt[2:], 2):
            if block["type"] == "thinking":
                own, bound = sign(block["thinking"], prompt[:index]).split(".")
                require(block["signature"].startswith(own), "reasoning was modified")
                require(block["signature"].endswith(bound), "bound to a different conversation")

    def prompt(self, body):
        history = [block | {"role": role} for role, content in turns(body) for block in content]
        return uncached([body.get("tools"), blocks(body.get("system") or []), *history])

    def response(self, body, reply, sent, cached, received):
        signature = sign(reply.thinking, self.prompt(body))
        content = [{"type": "thinking", "thinking": reply.thinking, "signature": signature}]
        content += [{"type": "text", "text": reply.text}] if reply.text else []
        content += [
            {"type": "tool_use", "id": self.new_id("toolu"), "name": name, "input": arguments}
            for name, arguments in reply.calls
        ]
        written = (sent - cached) // 2
        return {
            "id": self.new_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": "tool_use" if reply.calls else "end_turn",
            "stop_sequence": None,
            # Unlike OpenAI's, `input_tokens` leaves out what the cache read or wrote.
            "usage": {
                "input_tokens": sent - cached - written,
                "cache_read_input_tokens": cached,
                "cache_creation_input_tokens": written,
                "output_tokens": received,
            },
        }

    def events(self, body, response):
        usage = response["usage"]
        start = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
        yield {"type": "message_start", "message": response | start}
        for index, block in enumerate(response["content"]):
            if block["type"] == "tool_use":
                empty, kind, key = {"input": {}}, "input_json_delta", "partial_json"
                whole = as_json(block["input"])
            else:
                key = block["type"]
                empty, kind, whole = (
                    dict.fromkeys(block.keys() - {"type"}, ""),
                    f"{key}_delta",
                    block[key],
                )
            deltas = [{"type": kind, key: piece} for piece in pieces(whole)]
            if "signature" in block:
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        end = {"stop_reason": response["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": end, "usage": usage}
        yield {"type": "message_stop"}
