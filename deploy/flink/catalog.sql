CREATE CATALOG ziplake WITH ('type' = 'iceberg', 'catalog-type' = 'rest', 'uri' = 'http://127.0.0.1:8181/iceberg');
USE CATALOG ziplake;
SET 'table.local-time-zone' = 'UTC';
