\echo Use "CREATE EXTENSION isojit" to load this file. \quit

CREATE FUNCTION pg_stat_isojit(
    OUT submitted bigint, OUT compiled bigint, OUT failed bigint, OUT cancelled bigint,
    OUT queue_time float8, OUT compile_time float8, OUT code_bytes bigint, OUT stats_reset timestamptz)
AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;

CREATE VIEW pg_stat_isojit AS SELECT * FROM pg_stat_isojit();
GRANT SELECT ON pg_stat_isojit TO PUBLIC;

CREATE FUNCTION pg_stat_isojit_reset() RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;
REVOKE ALL ON FUNCTION pg_stat_isojit_reset() FROM PUBLIC;

-- A compiler's last failure can quote another user's query.
CREATE FUNCTION pg_stat_isojit_pool() RETURNS jsonb
AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;
REVOKE ALL ON FUNCTION pg_stat_isojit_pool() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION pg_stat_isojit_pool() TO pg_read_all_stats;
