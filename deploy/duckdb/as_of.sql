INSTALL iceberg;
ATTACH 'ziplake' (
  TYPE iceberg, ENDPOINT 'http://127.0.0.1:8181/iceberg', AUTHORIZATION_TYPE 'none', ACCESS_DELEGATION_MODE 'none'
);
SELECT * FROM ziplake.shop.users
WHERE valid_from <= TIMESTAMPTZ '2025-03-10 00:00:00Z' AND valid_to > TIMESTAMPTZ '2025-03-10 00:00:00Z';
