SELECT * FROM ziplake.shop.users
WHERE valid_from <= TIMESTAMP '2025-03-10 00:00:00 UTC' AND valid_to > TIMESTAMP '2025-03-10 00:00:00 UTC';
