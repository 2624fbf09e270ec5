"""Postgres, with pgvector."""

from ragkit_stores.server.store import require

require("Postgres", modules=["psycopg", "psycopg_pool"], install='"psycopg[binary,pool]"')

from ragkit_stores.postgres.store import PostgresStore  # noqa: E402

__all__ = ["PostgresStore"]
