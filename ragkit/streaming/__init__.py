"""An agent's or a workflow's output, in front ends' protocols and over channels."""

from ragkit.streaming.adapter import Adapter
from ragkit.streaming.ag_ui import AgUi
from ragkit.streaming.channels import CallbackChannel, Channel, PusherChannel, WebSocketChannel
from ragkit.streaming.chunks import Activity, Custom
from ragkit.streaming.receiver import Delivery, End, Gap, Receiver
from ragkit.streaming.redis import RedisChannel
from ragkit.streaming.vercel import Vercel

__all__ = [
    "Activity",
    "Adapter",
    "AgUi",
    "CallbackChannel",
    "Channel",
    "Custom",
    "Delivery",
    "End",
    "Gap",
    "PusherChannel",
    "Receiver",
    "RedisChannel",
    "Vercel",
    "WebSocketChannel",
]
