"""Durable workflows: typed events between nodes, with interrupts, and every step stored."""

from ragkit.storage.runs import RunInfo
from ragkit.workflow.graph import Event, Node, Start, Stop
from ragkit.workflow.run import Middleware, Run
from ragkit.workflow.state import State
from ragkit.workflow.workflow import Workflow

__all__ = ["Event", "Middleware", "Node", "Run", "RunInfo", "Start", "State", "Stop", "Workflow"]
