SET 'execution.runtime-mode' = 'batch';
SELECT id, name, tier FROM shop.users
WHERE valid_from <= TO_TIMESTAMP_LTZ('2025-03-10 00:00:00') AND valid_to > TO_TIMESTAMP_LTZ('2025-03-10 00:00:00');
