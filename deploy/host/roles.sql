-- The farm's database and its two roles. Run by psql as a superuser, with FARM_DATABASE_PASSWORD
-- and FARM_READER_PASSWORD in the environment. Run again, it changes only the passwords.
\set ON_ERROR_STOP on

-- Statements below hold passwords, so none may be logged, even if it fails.
SET log_statement = 'none';
SET log_min_duration_statement = -1;
SET log_min_error_statement = 'panic';

\set owner_password `printenv FARM_DATABASE_PASSWORD`
\set reader_password `printenv FARM_READER_PASSWORD`
SELECT :'owner_password' = '' OR :'reader_password' = '' AS missing \gset
\if :missing
    DO $$ BEGIN RAISE 'set FARM_DATABASE_PASSWORD and FARM_READER_PASSWORD'; END $$;
\endif

SELECT format('CREATE ROLE %I LOGIN', name)
FROM unnest(ARRAY['gapfarm', 'gapfarm_reader']) AS name
WHERE to_regrole(name) IS NULL \gexec

ALTER ROLE gapfarm PASSWORD :'owner_password';
ALTER ROLE gapfarm_reader PASSWORD :'reader_password';

-- A busy dashboard must not use up the workers' connections, nor a forgotten notebook hold a lock
-- that an upgrade waits for.
ALTER ROLE gapfarm_reader CONNECTION LIMIT 20;
ALTER ROLE gapfarm_reader SET idle_in_transaction_session_timeout = '5min';
ALTER ROLE gapfarm_reader SET default_transaction_read_only = on;

SELECT 'CREATE DATABASE gapfarm OWNER gapfarm ENCODING UTF8 TEMPLATE template0'
WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = 'gapfarm') \gexec

REVOKE ALL ON DATABASE gapfarm FROM PUBLIC;
GRANT CONNECT ON DATABASE gapfarm TO gapfarm_reader;

\connect gapfarm

-- Before PostgreSQL 15, anyone may create tables in this schema.
REVOKE CREATE ON SCHEMA public FROM PUBLIC;
GRANT CREATE ON SCHEMA public TO gapfarm;

-- Covers every table and view that a migration will ever create.
ALTER DEFAULT PRIVILEGES FOR ROLE gapfarm GRANT SELECT ON TABLES TO gapfarm_reader;
