"""What older LangChain and LangGraph releases lack, as marks for the tests that need it.

Each mark looks for the feature itself. A test gets one only if a bare agent lacks the feature too.
"""

import inspect
from importlib.util import find_spec
from typing import get_args

import pytest
from langchain.agents import middleware as lc
from langgraph import channels
from langgraph.types import interrupt

from deerflow_core._host.retries import pauses_pass_tool_retries


def needs(is_there, feature):
    return pytest.mark.skipif(not is_there, reason=f"this release has no {feature}")


def takes(function, argument):
    return argument in inspect.signature(function).parameters


DeltaChannel = getattr(channels, "DeltaChannel", None)
HAS_TRACE_POLICIES = hasattr(lc, "TracePolicy")

delta_channels = needs(DeltaChannel, "DeltaChannel")
trace_policies = needs(HAS_TRACE_POLICIES, "TracePolicy")
tool_search = needs(hasattr(lc, "ToolSearchMiddleware"), "ToolSearchMiddleware")
event_streams = needs(find_spec("langgraph.stream"), 'stream_events(version="v3")')
answer_schemas = needs(takes(interrupt, "response_schema"), "response_schema for an interrupt")
per_call_approvals = needs(
    takes(lc.HumanInTheLoopMiddleware, "interrupt_mode"), "interrupt_mode for approvals"
)
edits_in_state = needs(
    "wrap_tool_call" in vars(lc.HumanInTheLoopMiddleware), "state key for reviewers' edits"
)
conditional_approvals = needs(
    "when" in lc.InterruptOnConfig.__annotations__, "`when` for approvals"
)
responses = needs(
    "respond" in get_args(lc.human_in_the_loop.DecisionType), 'decision "respond" for approvals'
)
pauses_in_retries = needs(pauses_pass_tool_retries(), "way to pause inside ToolRetryMiddleware")
