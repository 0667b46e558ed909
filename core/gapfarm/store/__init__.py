"""The database and the broker: tables, migrations, the job queue and the views."""
