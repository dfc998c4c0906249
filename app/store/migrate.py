"""Brings a database to the current schema."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, exc, func, select

from app.store.database import Database, DatabaseError

_MIGRATION_LOCK = 0x6465_7669_6365_01


async def migrate(db: Database) -> None:
    """Connect and migrate. Replicas that start together take turns, and all but one find nothing to do.

    Raises `Unavailable` or `DatabaseError`.
    """
    await db.connect()
    try:
        with db.translated(starting=True):  # and with no timeout: a migration may be long
            async with db.engine.begin() as connection:
                if db.is_postgres:
                    await connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
                else:
                    await connection.exec_driver_sql("BEGIN")  # the driver would commit each table by itself
                await connection.run_sync(_upgrade)
    except CommandError as error:
        raise DatabaseError(f"The database was migrated by a newer devicegate: {error}") from error
    except exc.DBAPIError as error:
        raise DatabaseError(f"Cannot migrate the database: {error.orig}") from error
    db.ready = True


def _upgrade(connection: Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, "head")
