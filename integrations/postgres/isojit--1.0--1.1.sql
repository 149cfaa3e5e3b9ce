\echo Use "ALTER EXTENSION isojit UPDATE" to load this file. \quit

-- The view only gains columns, so views that users have built on it stay.
CREATE FUNCTION pg_stat_isojit_counters(
    OUT submitted bigint, OUT compiled bigint, OUT failed bigint, OUT cancelled bigint,
    OUT queue_time float8, OUT compile_time float8, OUT code_bytes bigint, OUT stats_reset timestamptz,
    OUT hits bigint, OUT interpreted_cold bigint, OUT interpreted_failed bigint,
    OUT interpreted_unsupported bigint, OUT interpreted_too_large bigint,
    OUT interpreted_unavailable bigint,
    OUT shapes bigint, OUT evictions bigint, OUT store_used bigint, OUT store_size bigint)
AS 'MODULE_PATHNAME', 'pg_stat_isojit' LANGUAGE C PARALLEL SAFE;

CREATE OR REPLACE VIEW pg_stat_isojit AS SELECT * FROM pg_stat_isojit_counters();

CREATE FUNCTION pg_stat_isojit_shapes(
    OUT shape text, OUT state text, OUT uses bigint, OUT compile_time float8, OUT code_bytes bigint,
    OUT failure text, OUT bundle text)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;
REVOKE ALL ON FUNCTION pg_stat_isojit_shapes() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION pg_stat_isojit_shapes() TO pg_read_all_stats;

CREATE VIEW pg_stat_isojit_shapes AS SELECT * FROM pg_stat_isojit_shapes();
GRANT SELECT ON pg_stat_isojit_shapes TO pg_read_all_stats;

CREATE FUNCTION isojit_empty_store() RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;
REVOKE ALL ON FUNCTION isojit_empty_store() FROM PUBLIC;
