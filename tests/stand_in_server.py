"""As much of LangGraph Server's HTTP API as our client uses. It runs real graphs."""

import asyncio
import json
import threading
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic_core import to_json


class HTTPError(Exception):
    """Its arguments are the status and the detail."""


def now():
    return datetime.now(UTC).isoformat()


def shown(state):
    tasks = [{"interrupts": one.interrupts, "result": one.result} for one in state.tasks]
    return {"values": state.values, "next": state.next, "metadata": state.metadata, "tasks": tasks}


class StandIn:
    """A server on a free port of localhost.

    Attributes:
        requests: The method, the path and the headers of each request so far.
        before, after: Are called with the method and the path around each. They may raise or block.
        queue_is_open: While it is clear, runs stay pending.
    """

    def __init__(self, **graphs):
        saver = InMemorySaver()
        self.graphs = {name: one.copy({"checkpointer": saver}) for name, one in graphs.items()}
        self.threads, self.requests, self._work = {}, [], {}
        self.before = self.after = lambda method, path: None
        self.queue_is_open = threading.Event()
        self.queue_is_open.set()
        self._loop = asyncio.new_event_loop()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self._http.handle_error = lambda *_: None  # A client may give up on a request.
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        self._looping = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._looping.start()

    def go_down(self):
        self._http.shutdown()
        self._http.server_close()

    def close(self):
        async def cancel():
            for work in self._work.values():
                work.cancel()
            await asyncio.gather(*self._work.values(), return_exceptions=True)

        self.go_down()
        asyncio.run_coroutine_threadsafe(cancel(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._looping.join()
        self._loop.close()

    def _handler(server):
        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                path, size = urlsplit(self.path).path, int(self.headers.get("content-length", 0))
                body = json.loads(self.rfile.read(size) or "null")
                server.requests.append((self.command, path, self.headers))
                try:
                    server.before(self.command, path)
                    answering = server._answer(self.command, path.split("/")[1:], body)
                    answer = asyncio.run_coroutine_threadsafe(answering, server._loop).result()
                    server.after(self.command, path)
                    status, kind, data = 200, "application/json", to_json(answer, fallback=str)
                    if path.endswith("/stream"):
                        kind, data = "text/event-stream", b"event: values\ndata: %s\n\n" % data
                except HTTPError as error:
                    status, kind = error.args[0], "application/json"
                    data = to_json({"detail": error.args[1]})
                self.send_response(status)
                self.send_header("content-type", kind)
                self.send_header("content-length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = do_DELETE = serve

            def log_message(self, *arguments):
                pass

        return Handler

    async def _answer(self, method, path, body):
        if path == ["threads"] or path[-1] == "stream":
            key = path[1] if path[1:] else body["thread_id"]
            new = {"thread_id": key, "metadata": body.get("metadata"), "runs": [], "graph": "plain"}
            self.threads.setdefault(key, new)
            if path == ["threads"]:
                return self.threads[key]
        if (thread := self.threads.get(path[1])) is None:
            raise HTTPError(404, "Thread not found")
        config = {"configurable": {"thread_id": path[1]}}
        match method, *path[2:]:
            case ("GET",):
                return thread
            case ("DELETE",):
                return self.threads.pop(path[1])
            case "GET", "runs":
                return thread["runs"][::-1]
            case "POST", "runs":
                return self._start(thread, body)
            case "POST", "runs", "stream" | "wait":
                await self._work[self._start(thread, body)["run_id"]]
                return (await self.graphs[thread["graph"]].aget_state(config)).values
            case "POST", "runs", run_id, "cancel":
                if not self._work[run_id].cancel():
                    raise HTTPError(404, "No matching runs to cancel.")
                await asyncio.wait([self._work[run_id]])
                return {}
            case "GET", "state":
                return shown(await self.graphs[thread["graph"]].aget_state(config))
            case "POST", "history":
                graph = self.graphs[thread["graph"]]
                states = graph.aget_state_history(config, filter=body["metadata"], limit=1)
                return [shown(state) async for state in states]
        raise HTTPError(404, "Not Found")

    def _start(self, thread, body):
        if body["assistant_id"] not in self.graphs:
            raise HTTPError(422, f"Invalid assistant: '{body['assistant_id']}'")
        earlier = [self._work[one["run_id"]] for one in thread["runs"]]
        for work in earlier if body.get("multitask_strategy") == "interrupt" else ():
            work.cancel()
        run = {"run_id": str(uuid.uuid4()), "status": "pending", "kwargs": body}
        run |= {"metadata": body.get("metadata") or {}, "created_at": now(), "updated_at": now()}
        thread["graph"] = body["assistant_id"]
        thread["runs"].append(run)
        self._work[run["run_id"]] = self._loop.create_task(self._run(thread, run, earlier))
        return run

    async def _run(self, thread, run, earlier):
        body = run["kwargs"]
        given = Command(resume=body["command"]["resume"]) if body.get("command") else body["input"]
        config = {"configurable": {"thread_id": thread["thread_id"]}}
        config["metadata"] = {"run_id": run["run_id"]}
        try:
            while not (self.queue_is_open.is_set() and all(work.done() for work in earlier)):
                await asyncio.sleep(0.005)
            run["status"] = "running"
            await self.graphs[body["assistant_id"]].ainvoke(given, config)
            run["status"] = "success"
        except asyncio.CancelledError:
            run["status"] = "interrupted"
        except Exception as error:
            thread["error"] = {"error": type(error).__name__, "message": str(error)}
            run["status"] = "error"
        run["updated_at"] = now()
