"""The options of a hook's span, with trace policies and without them."""

from langchain.agents import middleware as lc

import features
from deerflow_core._host import tracing as host


def test_without_a_policy_a_span_shows_the_state_or_the_request():
    plain = lc.AgentMiddleware()
    assert host.policy_of(plain) is None
    arguments = {"state": {"messages": ["go"]}, "runtime": object()}
    assert host.node_span_options(plain)["process_inputs"](arguments) == {"messages": ["go"]}
    shown = host.wrap_span_options(plain)["process_inputs"]({"request": 1, "handler": print})
    assert shown == {"request": 1}


def test_a_policy_is_made_only_where_langchain_would_read_it():
    assert (host.policy_that_omits("process_inputs") is not None) == features.HAS_TRACE_POLICIES


@features.trace_policies
def test_the_options_of_a_wrap_span_follow_the_middlewares_trace_policy():
    middleware = lc.AgentMiddleware()
    middleware.trace_policy = lc.TracePolicy(
        process_inputs=lambda _: {"in": 1}, process_outputs=lambda _: {"out": 1}
    )
    options = host.wrap_span_options(middleware)
    assert options["process_inputs"]({}) == {"in": 1}
    assert options["process_outputs"]({}) == {"out": 1}


@features.trace_policies
def test_the_policy_of_a_node_span_falls_back_on_the_global_one():
    def shown(middleware):
        return host.node_span_options(middleware)["process_inputs"]({"state": {}})

    own = lc.AgentMiddleware()
    own.trace_policy = lc.TracePolicy(process_inputs=lambda _: "own")
    lc.configure_trace_policy(lc.TracePolicy(process_inputs=lambda _: "global"))
    try:
        assert (shown(lc.AgentMiddleware()), shown(own)) == ("global", "own")
    finally:
        lc.configure_trace_policy(None)
