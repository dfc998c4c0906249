"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
TIME = sa.DateTime(timezone=True)
DOCUMENT = sa.JSON().with_variant(sa.Text(), "sqlite")
COUNTER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _partial_index(name: str, table: str, columns: list[str], where: str, unique: bool = False) -> None:
    op.create_index(
        name, table, columns, unique=unique, postgresql_where=sa.text(where), sqlite_where=sa.text(where)
    )


def upgrade() -> None:
    op.create_table(
        "sessions",
        sa.Column("id", ID, primary_key=True),
        sa.Column("caller", sa.Text, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("title", sa.Text),
        sa.Column("system_prompt", sa.Text),
        sa.Column("tools", DOCUMENT),
        sa.Column("devices", DOCUMENT),
        sa.Column("client_tools", DOCUMENT, nullable=False),
        sa.Column("agent", sa.Text),
        sa.Column("agent_state", DOCUMENT),
        sa.Column("mode", sa.Text, nullable=False),
        sa.Column("metadata", DOCUMENT, nullable=False),
    )
    op.create_index("sessions_by_caller", "sessions", ["caller", "id"])
    op.create_table(
        "runs",
        sa.Column("id", ID, primary_key=True),
        sa.Column("session_id", ID, sa.ForeignKey("sessions.id", ondelete="CASCADE")),
        sa.Column("caller", sa.Text, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("mode", sa.Text, nullable=False),
        sa.Column("metadata", DOCUMENT, nullable=False),
        sa.Column("tool_choice", sa.Text, nullable=False),
        sa.Column("response_schema", DOCUMENT),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("content", sa.Text),
        sa.Column("output", DOCUMENT),
        sa.Column("readings", DOCUMENT, nullable=False),
        sa.Column("usage", DOCUMENT, nullable=False),
        sa.Column("model_calls", sa.Integer, nullable=False),
        sa.Column("error", DOCUMENT),
        sa.Column("ended_at", TIME),
        sa.Column("owner", sa.Text),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("cancel_requested", sa.Boolean, nullable=False),
        sa.Column("began_at", TIME, nullable=False),
        sa.Column("lease_until", TIME, nullable=False),
        sa.Column("deadline_at", TIME, nullable=False),
    )
    _partial_index("one_unfinished_run_per_session", "runs", ["session_id"], "ended_at IS NULL", unique=True)
    op.create_index("runs_by_session", "runs", ["session_id", "id"])
    op.create_table(
        "messages",
        sa.Column("session_id", ID, sa.ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("position", sa.BigInteger, primary_key=True),
        sa.Column("tokens", sa.Integer, nullable=False),
        sa.Column("id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("content", sa.Text),
        sa.Column("proposals", DOCUMENT),
        sa.Column("provider_state", DOCUMENT),
        sa.Column("tool_call_id", ID),
        sa.Column("failed", sa.Boolean, nullable=False),
        sa.Column("attachments", DOCUMENT),
        sa.Column("withheld", sa.Boolean, nullable=False),
    )
    op.create_table(
        "tool_calls",
        sa.Column("id", ID, primary_key=True),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("session_id", ID),
        sa.Column("caller", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("device", sa.Text),
        sa.Column("access", sa.Text),
        sa.Column("arguments", DOCUMENT),
        sa.Column("metadata", DOCUMENT, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("tool_digest", sa.Text),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("output", DOCUMENT),
        sa.Column("error", DOCUMENT),
        sa.Column("verified", sa.Boolean),
        sa.Column("readings", DOCUMENT, nullable=False),
        sa.Column("requests", DOCUMENT, nullable=False),
        sa.Column("attachments", DOCUMENT, nullable=False),
        sa.Column("approved_by", sa.Text),
        sa.Column("rejected_by", sa.Text),
        sa.Column("reviewable", sa.Boolean, nullable=False),
        sa.Column("unresolved", sa.Boolean, nullable=False),
        sa.Column("unsettles", sa.Text),
        sa.Column("resolution", DOCUMENT),
        sa.Column("late_result", DOCUMENT),
        sa.Column("cleared_at", TIME),
        sa.Column("ended_at", TIME),
    )
    op.create_index("tool_calls_by_caller", "tool_calls", ["caller", "id"])
    op.create_index("tool_calls_by_device", "tool_calls", ["device", "id"])
    op.create_index("tool_calls_by_name", "tool_calls", ["name", "id"])
    op.create_index("tool_calls_by_run_id", "tool_calls", ["run_id", "id"])
    op.create_index("tool_calls_by_session_id", "tool_calls", ["session_id", "id"])
    op.create_index("tool_calls_by_status", "tool_calls", ["status", "id"])
    _partial_index("tool_calls_reviewable", "tool_calls", ["id"], "reviewable")
    _partial_index("tool_calls_unresolved", "tool_calls", ["id"], "unresolved")
    op.create_table(
        "attachments",
        sa.Column("id", ID, primary_key=True),
        sa.Column("media_type", sa.Text, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("used_at", TIME, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_index("attachments_by_use", "attachments", ["used_at"])
    op.create_table(
        "attachment_holders",
        sa.Column("attachment_id", ID, sa.ForeignKey("attachments.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("holder", ID, primary_key=True),
        sa.Column("caller", sa.Text, nullable=False),
    )
    op.create_index("attachment_holders_by_holder", "attachment_holders", ["holder"])
    op.create_table(
        "device_locks",
        sa.Column("device", sa.Text, primary_key=True),
        sa.Column("holder", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("wanted", sa.Boolean, nullable=False),
    )
    op.create_table(
        "device_stops",
        sa.Column("device", sa.Text, primary_key=True),
        sa.Column("frozen", sa.Boolean, nullable=False),
        sa.Column("halted_at", TIME),
    )
    op.create_table(
        "rate_uses",
        sa.Column("subject", sa.Text, primary_key=True),
        sa.Column("call_id", ID, primary_key=True),
        sa.Column("used_at", TIME, nullable=False),
    )
    op.create_table(
        "idempotency_keys",
        sa.Column("digest", ID, primary_key=True),
        sa.Column("body_digest", sa.Text, nullable=False),
        sa.Column("object_id", ID, nullable=False),
    )
    op.create_index("idempotency_keys_by_age", "idempotency_keys", ["object_id"])
    op.create_table(
        "audit_queue",
        sa.Column("number", COUNTER, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("subject", ID, nullable=False),
        sa.Column("details", DOCUMENT),
    )
    op.create_table(
        "audit_entries",
        sa.Column("number", COUNTER, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("subject", ID, nullable=False),
        sa.Column("sealed_at", sa.Text, nullable=False),
        sa.Column("record", sa.Text, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("hmac", sa.Text),
    )
