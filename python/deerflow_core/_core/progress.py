"""Tells observers how a lead's run stands. Each step does, and so does the graph's exit."""

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphBubbleUp

from deerflow_core._core.events import RunProgressed, RunStatus
from deerflow_core._core.run import Run
from deerflow_core._core.shared_state import SharedState
from deerflow_core._core.steps import Effect, Steps, adrive, drive, run_effects
from deerflow_core._host.exits import at_exit


def ends_run(response: object) -> bool:
    """Whether a model step's result, in any of its forms, is the run's last."""
    response = getattr(response, "model_response", response)
    if getattr(response, "structured_response", None) is not None:
        return True
    return not any(getattr(m, "tool_calls", None) for m in getattr(response, "result", [response]))


def report_failure(run: Run, error: BaseException) -> None:
    if not isinstance(error, GraphBubbleUp | GeneratorExit):
        _report(run, "failed" if isinstance(error, Exception) else "cancelled")


def report_step(run: Run, *, is_last: bool) -> Steps[None]:
    # In a graph of the user's own, a reply without tool calls need not be the last.
    is_last = is_last and run.shared is None
    return run_effects(_report(run, "completed" if is_last else "running"))


def _report(run: Run, status: RunStatus) -> list[Effect]:
    if not run.observers or run.task is not None:
        return []
    if run.reported_status is None:
        config = var_child_runnable_config.get() or {}
        owner = SharedState.around(config) if run.shared else None
        at_exit(
            owner[1] if owner else config,
            lambda error, is_done: drive(_leave(run, error, is_done)),
            lambda error, is_done: adrive(_leave(run, error, is_done)),
        )
    run.reported_status = status
    return run.emit(RunProgressed(status, run.record.started_at, run.record.stop_reason))


def _leave(run: Run, error: BaseException | None, is_done: bool) -> Steps[None]:
    """Covers a run that ends outside our hooks: by a jump, an error or the recursion limit."""
    if error is not None:
        report_failure(run, error)
    elif is_done and run.reported_status != "completed":
        yield from run_effects(_report(run, "completed"))
