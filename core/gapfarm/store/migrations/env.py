"""Alembic's entry point. `gapfarm.store.schema.upgrade` lends it a connection."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], render_as_batch=True)
context.run_migrations()
