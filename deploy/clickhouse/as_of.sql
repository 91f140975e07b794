WITH toDateTime64('2025-03-10 00:00:00', 6, 'UTC') AS at
SELECT * FROM ziplake.`shop.users` WHERE valid_from <= at AND valid_to > at;
