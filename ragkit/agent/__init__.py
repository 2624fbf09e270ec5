"""Agents: a workflow around a model, with knowledge, memory, tools, approval and history."""

from ragkit.agent.agent import Agent
from ragkit.agent.approval import Approval, Decision
from ragkit.agent.calculator import Calculator
from ragkit.agent.knowledge import Knowledge, Retrieval
from ragkit.agent.recollection import LongTermMemory
from ragkit.agent.sessions import Sessions
from ragkit.agent.tools import Tool, ToolContext, tool
from ragkit.agent.window import SlidingWindow, Summarise, Window
from ragkit.storage.history import MessageStore, SqlMessageStore
from ragkit.storage.sessions import Session
from ragkit.streaming.chunks import (
    Activity,
    AgentState,
    Chunk,
    Custom,
    Finished,
    Retrieved,
    Source,
    StepFinished,
    StepStarted,
    TextDelta,
    ToolCall,
    ToolCalled,
    ToolReturned,
)

__all__ = [
    "Activity",
    "Agent",
    "AgentState",
    "Approval",
    "Calculator",
    "Chunk",
    "Custom",
    "Decision",
    "Finished",
    "Knowledge",
    "LongTermMemory",
    "MessageStore",
    "Retrieval",
    "Retrieved",
    "Session",
    "Sessions",
    "SlidingWindow",
    "Source",
    "SqlMessageStore",
    "StepFinished",
    "StepStarted",
    "Summarise",
    "TextDelta",
    "Tool",
    "ToolCall",
    "ToolCalled",
    "ToolContext",
    "ToolReturned",
    "Window",
    "tool",
]
