import asyncio
import base64
import hashlib
import hmac
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pusher
import pytest
import redis
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route, WebSocketRoute
from websockets.sync.client import connect
from websockets.sync.server import serve

from ragkit import ChannelError, InputError
from ragkit.streaming import (
    AgUi,
    CallbackChannel,
    Custom,
    Delivery,
    End,
    Gap,
    PusherChannel,
    Receiver,
    RedisChannel,
    Vercel,
    WebSocketChannel,
)
from ragkit.streaming.envelopes import Packer
from servers import Redis, free_port, serving
from shop import shop

AWKWARD = 'ü"\\\n😀 ' * 9000


def values(received):
    return [item.data["value"] for item in received if isinstance(item, Delivery) and "value" in item.data]


def customs(*given):
    return [Custom("n", value) for value in given]


def packed(stream, events, max_bytes=130):
    packer = Packer(stream, max_bytes, len)
    return [each.text for each in [*(part for event in events for part in packer.pack(event)), packer.end()]]


def unreliable(seed, loss):
    """Two streams' events, and their messages shuffled, repeated and lost."""
    chance = random.Random(seed)
    events = {id: [{"n": n, "text": AWKWARD[: chance.choice([0, 3, 40])]} for n in range(12)] for id in "ab"}
    sent = [message for id in events for message in packed(id, events[id])]
    kept = [message for message in sent if chance.random() >= loss]
    lost = {(fields["stream"], fields["seq"]) for fields in map(json.loads, set(sent) - set(kept))}
    kept += chance.sample(kept, len(kept) // 3)
    chance.shuffle(kept)
    return events, kept, lost


@pytest.mark.parametrize("loss", [0, 0.1])
def test_each_event_comes_once_and_in_order_or_is_in_a_gap(loss):
    for seed in range(100):
        events, messages, lost = unreliable(seed, loss)
        found = list((receiver := Receiver()).read(messages))
        assert receiver.held_bytes == 0
        for id in events:
            own = [item for item in found if item.stream == id]
            whole = [
                Delivery(id, seq, event) for seq, event in enumerate(events[id], 1) if (id, seq) not in lost
            ]
            assert [item for item in own if isinstance(item, Delivery)] == whole
            if (id, 13) not in lost:
                gaps = [seq for gap in own if isinstance(gap, Gap) for seq in range(gap.first, gap.last + 1)]
                assert (own[-1], gaps) == (End(id), sorted(seq for of, seq in lost if of == id))


def test_the_browsers_receiver_agrees(node):
    cases, expected = [], []
    for seed in range(200):
        _, messages, _ = unreliable(seed, loss=0.05 * (seed % 3))
        max_bytes, max_streams, after = [10**6, 3000][seed % 2], 1 + bool(seed % 5), {"a": seed % 7}
        settings = {"maxBytes": max_bytes, "maxStreams": max_streams, "after": after, "wait": 1000}
        cases.append({"messages": messages, "settings": settings})
        receiver = Receiver(max_bytes=max_bytes, max_streams=max_streams, after=after, wait=1000)
        expected.append(list(map(asdict, receiver.read(messages))))
    assert node("receive.js", cases) == expected


def test_a_gap_is_reported_after_the_wait(node):
    first, _, *rest = packed("a", [1, 2, 3])
    receiver = Receiver(wait=0.2)
    found = [item for message in (first, *rest) for item in receiver.feed(message)]
    assert found == [Delivery("a", 1, 1)]
    time.sleep(0.25)
    assert (late := receiver.expire()) == [Gap("a", 2, 2), Delivery("a", 3, 3), End("a")]
    case = {"messages": [first, *rest], "settings": {"wait": 0.05}, "pause": 0.3}
    assert node("receive.js", [case]) == [list(map(asdict, found + late))]


def test_a_receivers_memory_is_bounded():
    receiver = Receiver(max_bytes=20_000, max_streams=10)
    for n in range(5000):
        receiver.feed(
            {"stream": f"s{n // 200}", "seq": 10**9 + 2 * n, "part": 0, "parts": 10**9, "base64": "AAAA"}
        )
        assert receiver.held_bytes <= 20_000
    assert len(receiver._streams) == 10


@pytest.mark.parametrize(
    "message", ["", "[]", b"\xff", {"stream": "a"}, {"stream": "a", "seq": 1, "part": 2}, None]
)
def test_a_foreign_message_is_refused(message):
    with pytest.raises(ChannelError, match="not a message"):
        Receiver().feed(message)


def test_a_callback_gets_messages_within_its_limit():
    messages = []
    stream = CallbackChannel(messages.append, max_bytes=300).publish(customs(AWKWARD, 2), protocol=Vercel())
    assert max(map(len, messages)) in range(270, 301)
    _, big, small, _, end = Receiver().read(messages)
    assert (big.data["data"], small.data["data"], end) == (AWKWARD, 2, End(stream))
    with pytest.raises(InputError, match="no room"):
        CallbackChannel(print, max_bytes=50).publish([])


def test_a_run_that_fails_or_is_cancelled_still_ends(embedder):
    agent, messages = shop(embedder), []
    with pytest.raises(Exception, match="hunter2"):
        CallbackChannel(messages.append).publish(agent.stream("fail", user="ana"), stream="a")
    *_, last, end = Receiver().read(messages)
    assert (last.data["type"], end) == ("RUN_ERROR", End("a"))

    async def cancel():
        task = asyncio.create_task(
            CallbackChannel(messages.append).apublish(agent.astream("ramble", user="ana"))
        )
        while "and so on" not in "".join(messages):
            await asyncio.sleep(0.01)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())
    *_, last, end = Receiver().read(messages)
    assert (last.data["outcome"], type(end)) == ({"type": "cancelled"}, End)


def test_a_failing_transport_stops_the_run(embedder):
    def send(message):
        if "and so on" in message:
            raise OSError("gone")

    agent = shop(embedder)
    with pytest.raises(ChannelError, match="gone"):
        CallbackChannel(send).publish(agent.astream("ramble", user="ana"))
    assert agent.messages(user="ana")[-1].status == "stopped"


def test_websockets_carry_more_than_their_limit():
    async def on_starlette(socket):
        await socket.accept()
        await WebSocketChannel(socket).apublish(customs(AWKWARD * 20))
        await socket.close()

    def on_websockets(socket):
        WebSocketChannel(socket).publish(customs(AWKWARD * 20))

    with (
        serving(Starlette(routes=[WebSocketRoute("/", on_starlette)])) as url,
        serve(on_websockets, "127.0.0.1", port := free_port()) as server,
    ):
        threading.Thread(target=server.serve_forever).start()
        for address in (url.replace("http", "ws"), f"ws://127.0.0.1:{port}"):
            with connect(address) as socket:
                assert values(Receiver().read(socket)) == [AWKWARD * 20]


@pytest.mark.parametrize("name", ["private-ana", "private-encrypted-ana"])
def test_pushers_own_client_stays_within_its_limits(name):
    """The server is written from Pusher's description of its HTTP API."""
    requests = []

    async def batch_events(request):
        body, query = await request.body(), dict(request.query_params)
        signature = query.pop("auth_signature")
        signed = f"POST\n{request.url.path}\n{'&'.join(f'{key}={query[key]}' for key in sorted(query))}"
        assert signature == hmac.new(b"secret", signed.encode(), hashlib.sha256).hexdigest()
        requests.append(batch := json.loads(body)["batch"])
        return JSONResponse({}, 413 if len(body) > 10_000 or len(batch) > 10 else 200)

    with serving(Starlette(routes=[Route("/apps/1/batch_events", batch_events, methods=["POST"])])) as url:
        place = {"host": "127.0.0.1", "port": int(url.rpartition(":")[2]), "ssl": False}
        client = pusher.Pusher(
            "1", "key", "secret", encryption_master_key_base64=base64.b64encode(b"k" * 32), **place
        )

        async def quickly():
            for chunk in customs(*given):
                yield chunk

        given = [
            *range(50),
            AWKWARD,
            *('"' * n for n in range(1700, 2600, 25)),
            *("x" * n for n in range(6900, 7300, 9)),
        ]
        PusherChannel(client, name).publish(quickly())
    assert max(map(len, requests)) == 10
    if "encrypted" not in name:
        assert values(Receiver().read(event["data"] for batch in requests for event in batch)) == given


@pytest.fixture
def redis_server():
    with Redis() as server:
        yield server


def test_a_listener_that_comes_back_gets_what_it_missed(redis_server):
    channel, go_on = RedisChannel(redis_server.url), threading.Event()
    channel.max_bytes = 5000

    def output():
        yield from customs(1, AWKWARD)
        go_on.wait(30)
        yield from customs(3, 4)

    with ThreadPoolExecutor() as pool:
        publishing = pool.submit(channel.publish, output(), stream="s")
        for seen in channel.listen("s"):
            if seen.data.get("value") == AWKWARD:
                break
        listening = pool.submit(lambda: list(channel.listen("s", after=seen.seq)))
        redis_server.kill()
        go_on.set()
        redis_server.start()
        assert (publishing.result(), values(listening.result())) == ("s", [3, 4])
    assert values(channel.listen("s")) == [1, AWKWARD, 3, 4]
    for after in (last := listening.result()[-1].seq, str(last + 1)):  # the second is the end's own
        assert list(channel.listen("s", after=after, timeout=5)) == []
    assert 3500 < redis.from_url(redis_server.url).ttl("ragkit:stream:s") <= 3600
    with pytest.raises(ChannelError, match="exists already"):
        channel.publish([], stream="s")


async def test_of_two_publishers_of_one_stream_one_is_refused(redis_server):
    both = (RedisChannel(redis_server.url).apublish(customs(n), stream="s") for n in range(2))
    assert {type(each) for each in await asyncio.gather(*both, return_exceptions=True)} == {str, ChannelError}


def test_what_redis_has_trimmed_is_a_gap(redis_server):
    channel = RedisChannel(redis_server.url, max_messages=100)
    gap, *rest = channel.listen(channel.publish(customs(*range(1000)), protocol=AgUi()))
    assert (gap.first, [item.seq for item in rest]) == (1, list(range(gap.last + 1, 1003)))


def test_a_dead_publisher_or_server_is_an_error(redis_server, monkeypatch):
    with pytest.raises(ChannelError, match="has had no message"):
        list(RedisChannel(redis_server.url).listen("never", timeout=0.1))
    monkeypatch.setattr("ragkit.streaming.redis._RETRIES", 0)
    with pytest.raises(ChannelError, match="ConnectionError") as raised:
        RedisChannel(f"redis://:hunter2@127.0.0.1:{free_port()}").publish([])
    assert "hunter2" not in str(raised.value)
